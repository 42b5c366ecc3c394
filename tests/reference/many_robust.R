# Robust errors of a fit for each group of mtcars. Refresh with:
#   Rscript tests/reference/many_robust.R > tests/reference/many_robust.json
suppressMessages({library(sandwich); library(lmtest); library(jsonlite)})

covariances <- list(
  classical = vcov,
  HC0 = function(m) vcovHC(m, "HC0"),
  HC1 = function(m) vcovHC(m, "HC1"),
  HC2 = function(m) vcovHC(m, "HC2"),
  HC3 = function(m) vcovHC(m, "HC3"),
  HAC = function(m) NeweyWest(m, lag = 3, prewhite = FALSE, adjust = TRUE),
  cluster = function(m) vcovCL(m, cluster = m$rows$carb, type = "HC1")
)
answers <- sapply(names(covariances), simplify = FALSE, function(kind) {
  unname(lapply(split(mtcars, mtcars$am), function(rows) {
    m <- lm(mpg ~ wt + hp, rows, weights = drat)
    m$rows <- rows
    df <- if (kind == "cluster") length(unique(rows$carb)) - 1 else m$df.residual
    table <- unname(coeftest(m, covariances[[kind]](m), df = df))
    list(coef = table[, 1], se = table[, 2], t = table[, 3], p = table[, 4])
  }))
})
data <- as.list(mtcars[c("mpg", "wt", "hp", "drat", "carb", "am")])
cat(toJSON(list(data = data, answers = answers), digits = I(15)), "\n", sep = "")
