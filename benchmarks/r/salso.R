library(salso)
measure <- if (binder_loss > 0) binder() else VI()
out$seconds <- elapsed(found <- salso(z, loss = measure))
out$loss <- if (binder_loss > 0) binder(z, found) else VI(z, found)
