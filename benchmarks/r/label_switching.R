library(label.switching)
k <- dim(theta)[2]
if (k < 8) out$pivot <- elapsed(pra(theta, theta[1, , ]))
out$ecr <- elapsed(ecr(z[1, ], z, k))
out$ecr_iterative_1 <- elapsed(ecr.iterative.1(z, k))
out$ecr_iterative_2 <- elapsed(ecr.iterative.2(z, k, p))
out$stephens <- elapsed(stephens(p))
out$data_based <- elapsed(dataBased(y, k, z))
if (k < 8) {
  complete <- function(x, z, pars) sum(log(pars[z, 1]) + dnorm(x, pars[z, 2], sqrt(pars[z, 3]), log = TRUE))
  some <- seq_len(min(nrow(z), 250))  # its time is linear in the draws
  took <- elapsed(found <- sjw(theta[some, , ], z[some, ], complete, y, 1, maxiter = 2))
  out$probabilistic <- took / found$iterations * nrow(z) / length(some)
}
