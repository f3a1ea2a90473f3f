library(bayesm)
sweeps <- 10000
out$sweep <- elapsed(rnmixGibbs(list(y = as.matrix(y)), list(ncomp = k), list(R = sweeps, keep = 1, nprint = 0))) / sweeps
