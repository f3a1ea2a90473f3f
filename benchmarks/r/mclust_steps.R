library(mclust)
y <- as.matrix(y)
control <- emControl(itmax = steps, tol = c(0, 0))
model <- if (ncol(y) == 1) "V" else "VVV"
repeats <- max(1, round(2e5 / length(y)))
took <- elapsed(for (i in seq_len(repeats)) found <- suppressWarnings(me(data = y, modelName = model, z = start, control = control)))
out$step <- took / repeats / abs(attr(found, "info")[["iterations"]])
