library(mclust)
y <- as.matrix(y)
table <- function() mclustBIC(y, G = 1:9, modelNames = c("EEE", "VVI", "VVV"), verbose = FALSE)
bic <- -table()[, ]
out$seconds <- median(replicate(3, elapsed(table())))
out$bic <- ifelse(is.na(as.vector(bic)), 1e300, as.vector(bic))
