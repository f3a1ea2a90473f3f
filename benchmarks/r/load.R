# Rscript load.R FOLDER SCRIPT: read the folder's arrays, run the script, and print its `out` as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
for (name in list.files(arguments[1])) {
  path <- file.path(arguments[1], name)
  raw <- readBin(path, "double", file.size(path) / 8)
  shape <- raw[1 + seq_len(raw[1])]
  values <- raw[-seq_len(1 + raw[1])]
  assign(name, if (raw[1] > 1) array(values, shape) else values)
}
elapsed <- function(code) system.time(code)[["elapsed"]]
out <- list()
source(arguments[2])
cat("\n", jsonlite::toJSON(out, auto_unbox = TRUE, digits = NA), "\n", sep = "")
