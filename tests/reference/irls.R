# Writes irls.json, for estimators/test_irls.py. Run in this folder: Rscript irls.R
loss <- transform(stackloss, w = 1)
names(loss) <- c("air", "water", "acid", "loss", "w")
huber <- MASS::rlm(loss ~ air + water + acid, loss, acc = 1e-14, maxit = 1000)
bisquare <- MASS::rlm(loss ~ air + water + acid, loss, psi = MASS::psi.bisquare, acc = 1e-14, maxit = 1000)
m <- glm(loss ~ air + water + acid, inverse.gaussian("log"), loss)
for (again in 1:60) m <- update(m, start = coef(m))
jsonlite::write_json(list(
  stackloss = as.list(loss),
  inverse_gaussian = list(unname(coef(m)), unname(sqrt(diag(vcov(m))))),
  huber = list(coef = unname(coef(huber)), scale = huber$s),
  bisquare = list(coef = unname(coef(bisquare)), scale = bisquare$s)
), "irls.json", digits = I(17), auto_unbox = TRUE)
