# Writes curves.json: nls on tables from R's own packages. Run from this folder: Rscript curves.R
library(sandwich); library(MASS)
tight <- nls.control(maxiter = 500, tol = 1e-8, minFactor = 1e-10)
# confint() interpolates, and often fails, so each limit is solved for with the other parameters refitted.
profile_limits <- function(name, m, written, data) {
  t <- qt(0.975, df.residual(m))
  excess <- function(value) {
    held <- eval(do.call(substitute, list(written, setNames(list(unname(value)), name))))
    others <- as.list(coef(m)[names(coef(m)) != name])
    deviance(do.call(nls, list(held, data, others, algorithm = "port", weights = data$w))) - deviance(m) - (t * sigma(m))^2
  }
  sapply(c(-1.3, 1.6), function(reach)
    uniroot(excess, coef(m)[name] + c(0, reach * t * sqrt(vcov(m)[name, name])), tol = 1e-12)$root)
}
case <- function(dataset, rows, formula, start, weights = "1", profiled = FALSE) {
  data <- as.data.frame(get(sub(".*/", "", dataset)))
  data <- data[eval(parse(text = rows), data), ]
  data$w <- eval(parse(text = weights), data)
  # With exact derivatives, since nls's own differences cost it half the digits.
  written <- as.formula(formula)
  columns <- intersect(all.vars(written[[3]]), names(data))
  curve <- deriv(written[[3]], names(start), c(columns, names(start)))
  call <- as.call(c(as.name("curve"), lapply(c(columns, names(start)), as.name)))
  m <- do.call(nls, list(as.formula(call("~", written[[2]], call)), data, start, tight, weights = data$w))
  list(dataset = dataset, rows = rows, formula = formula, weights = weights, names = names(start),
       coef = unname(coef(m)), stderr = unname(sqrt(diag(vcov(m)))), sigma = sigma(m), aic = AIC(m),
       hc0 = unname(sqrt(diag(sandwich(m)))),
       profile = if (profiled) t(sapply(names(start), profile_limits, m, written, data, USE.NAMES = FALSE)))
}
cases <- list(
  case("datasets/DNase", "Run == 1", "density ~ bottom + (top - bottom) / (1 + (ec50 / conc)^hill)",
       c(bottom = 0, top = 2, ec50 = 4, hill = 1), profiled = TRUE),
  case("datasets/Puromycin", "state == 'treated'", "rate ~ vmax * conc / (k + conc)", c(vmax = 200, k = 0.05), "1 / rate", TRUE),
  case("datasets/Loblolly", "age > 0", "height ~ top + (first - top) * exp(-exp(lrc) * age)", c(top = 100, first = -8, lrc = -3)),
  case("datasets/Indometh", "time > 0", "conc ~ a * exp(-k * time) + b * exp(-m * time)", c(a = 0.6, k = 0.3, b = 2.8, m = 2.4)),
  case("datasets/trees", "Girth > 0", "log(Volume) ~ log(a * Girth^b * Height^c)", c(a = 0.0013, b = 2, c = 1.1)),
  case("MASS/wtloss", "Days >= 0", "Weight ~ b0 + b1 * 2^(-Days / half)", c(b0 = 90, b1 = 95, half = 120), profiled = TRUE))

run <- subset(DNase, Run == 1)
four <- nls(density ~ SSfpl(log(conc), bottom, top, middle, scale), run)
three <- nls(density ~ SSlogis(log(conc), top, middle, scale), run)
f_of <- function(table) list(f = table[2, grep("^F", names(table))], p = table[2, "Pr(>F)"])

# Inverse prediction: the x at which a prediction band, or a logistic fit's confidence band, reaches a reading.
bands <- function(band, reading, range) sapply(c("fit", "upr", "lwr"), function(edge)
  uniroot(function(x) band(x)[, edge] - reading, range, tol = 1e-12)$root, USE.NAMES = FALSE)
low <- subset(DNase, Run == 1 & conc < 4)
square <- lm(density ~ conc + I(conc^2), low)
line <- lm(dist ~ speed, cars, weights = 1 / speed^2)
dose <- glm(am ~ wt, binomial, mtcars, control = list(epsilon = 1e-14))
answers <- list(
  cases = cases, compare = f_of(anova(three, four)),
  lack_of_fit = f_of(anova(four, lm(density ~ factor(conc), run))),
  weighted_lack_of_fit = f_of(anova(line, lm(dist ~ factor(speed), cars, weights = 1 / speed^2))),
  square = bands(function(x) predict(square, data.frame(conc = x), interval = "prediction"), 0.5, c(0, 3)),
  weighted_line = bands(function(x) predict(line, data.frame(speed = x), interval = "prediction", weights = 1 / x^2), 40, c(4, 90)),
  median_dose = bands(function(x) with(predict(dose, data.frame(wt = x), se.fit = TRUE),
                                       cbind(fit, upr = fit - qnorm(0.975) * se.fit, lwr = fit + qnorm(0.975) * se.fit)), 0, c(1.5, 4)))
jsonlite::write_json(answers, "curves.json", digits = NA, auto_unbox = TRUE, null = "null")
