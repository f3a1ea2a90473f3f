library(bridgesampling)
k <- (ncol(draws) + 1) / 3
colnames(draws) <- paste0("p", seq_len(ncol(draws)))
log_posterior <- function(p, data) {
  w <- exp(c(p[seq_len(k - 1)], 0))
  w <- w / sum(w)
  mu <- p[k - 1 + seq_len(k)]
  log_v <- p[2 * k - 1 + seq_len(k)]
  v <- exp(log_v)
  sum(log(colSums(w * dnorm(matrix(y, k, length(y), byrow = TRUE), mu, sqrt(v))))) + lgamma(k) + sum(log(w)) +
    sum(dnorm(mu, 20, sqrt(v / 0.1), log = TRUE) + 2 * log(3) - 2 * log_v - 3 / v)
}
bound <- setNames(rep(Inf, ncol(draws)), colnames(draws))
out$seconds <- elapsed(found <- bridge_sampler(draws, log_posterior = log_posterior, data = NULL, lb = -bound, ub = bound, silent = TRUE))
out$value <- found$logml
