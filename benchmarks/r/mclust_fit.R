library(mclust)
y <- as.matrix(y)
out$seconds <- elapsed(found <- Mclust(y, G = k, modelNames = if (ncol(y) == 1) "V" else "VVV", verbose = FALSE))
out$log_likelihood <- if (is.null(found)) -1e300 else found$loglik
if (replicates > 0) out$bootstrap <- elapsed(MclustBootstrap(found, nboot = replicates, type = "bs", verbose = FALSE))
