# Prints the expected values in tests/inference/test_checks.py and tests/line/test_calibration.py.
options(digits = 12)
worst <- function(fit) print(unlist(car::outlierTest(fit, cutoff = Inf, n.max = 1)[c("rstudent", "bonf.p")]))
worst(lm(y ~ x, data.frame(x = 1:7, y = c(2.1, 3.9, 6.1, 80, 10, 12.1, 13.9))))
worst(lm(prestige ~ income + education, carData::Duncan))
worst(lm(Ozone ~ Wind + Temp, airquality))
worst(lm(mpg ~ wt + factor(carb), mtcars))  # two rows have leverage 1
weighted <- lm(mpg ~ wt, mtcars, weights = 1 / hp)
worst(weighted)

# A weighted fit's RESET, Breusch-Pagan and Durbin-Watson statistics
e <- weighted.residuals(weighted)
f <- fitted(weighted)
print(anova(weighted, lm(mpg ~ wt + I(f^2) + I(f^3), mtcars, weights = 1 / hp))$F[2])
print(32 * summary(lm(e^2 ~ mtcars$wt))$r.squared)
print(sum(diff(e)^2) / sum(e^2))

# The speeds at which the fit and its prediction band reach a distance of 40
fit <- lm(log(dist) ~ log(speed), cars)
reach <- function(column) {
  miss <- function(speed) predict(fit, data.frame(speed), interval = "prediction")[, column] - log(40)
  uniroot(miss, c(1, 100), tol = 1e-13)$root
}
print(sapply(c("fit", "upr", "lwr"), reach))
