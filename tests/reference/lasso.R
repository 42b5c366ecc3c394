# Writes lasso.json, for estimators/test_lasso.py. Run in this folder: Rscript lasso.R
# glmnet scales a gaussian response before it mixes in a ridge, so those cases are the plain lasso.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, epsnr = 1e-14, mxitnr = 1000)
answer <- function(formula, data, family = "gaussian", alpha = 1, standardize = TRUE, intercept = TRUE, w = NULL) {
  frame <- model.frame(formula, data)
  x <- model.matrix(formula, frame)[, -1]
  y <- model.response(frame)
  fit <- function(how, ...) how(x, y, family = family, alpha = alpha, standardize = standardize, weights = w,
                                intercept = intercept, control = list(thresh = 1e-22, maxit = 1e8), ...)
  lambda <- fit(glmnet)$lambda[seq(1, 100, 11)]
  cv <- fit(cv.glmnet, lambda = lambda, foldid = rep_len(1:5, nrow(x)))
  list(lambda = lambda, coef = unname(t(as.matrix(coef(cv$glmnet.fit)))), error = unname(cv$cvm),
       stderr = unname(cv$cvsd), auto = cv$lambda.min, "1se" = cv$lambda.1se)
}
jsonlite::write_json(list(
  boston = answer(medv ~ ., MASS::Boston),
  boston_raw = answer(medv ~ ., MASS::Boston, standardize = FALSE),
  boston_origin = answer(medv ~ ., MASS::Boston, intercept = FALSE),
  cars_weighted = answer(mpg ~ wt + I(wt^2) + hp + factor(cyl) + wt:hp, mtcars, w = mtcars$carb),
  pima = answer(type ~ ., MASS::Pima.tr, "binomial"),
  pima_net = answer(type ~ ., MASS::Pima.tr, "binomial", alpha = 0.3),
  quine = answer(Days ~ ., MASS::quine, "poisson", alpha = 0.7)
), "lasso.json", digits = I(12), auto_unbox = TRUE)
