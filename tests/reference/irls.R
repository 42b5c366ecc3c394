# Writes irls.json, for estimators/test_irls.py. Run in this folder: Rscript irls.R
ships <- MASS::ships[MASS::ships$service > 0, ]
ships$w <- rep(1:2, 17)
answer <- function(formula, family, data) {
  m <- glm(formula, family, data, weights = w, control = glm.control(1e-15, 100))
  m <- glm(formula, family, data, weights = w, start = coef(m))  # so that the errors are at the estimates
  list(coef = unname(coef(m)), stderr = unname(sqrt(diag(summary(m)$cov.unscaled))),
       deviance = m$deviance, null_deviance = m$null.deviance)
}
loss <- transform(stackloss, w = 1)
names(loss) <- c("air", "water", "acid", "loss", "w")
huber <- MASS::rlm(loss ~ air + water + acid, loss, acc = 1e-14, maxit = 1000)
bisquare <- MASS::rlm(loss ~ air + water + acid, loss, psi = MASS::psi.bisquare, acc = 1e-14, maxit = 1000)
jsonlite::write_json(list(
  ships = as.list(ships), stackloss = as.list(loss),
  rates = answer(incidents ~ type + year + offset(log(service)), poisson, ships),
  no_intercept = answer(incidents ~ 0 + year + offset(log(service)), poisson, ships),
  counts = answer(incidents ~ type + year, poisson, ships),
  theta_3 = answer(incidents ~ type + year + offset(log(service)), MASS::negative.binomial(3), ships),
  gamma = answer(loss ~ air + water + acid, Gamma, loss),
  huber = list(coef = unname(coef(huber)), scale = huber$s),
  bisquare = list(coef = unname(coef(bisquare)), scale = bisquare$s)
), "irls.json", digits = I(17), auto_unbox = TRUE)
