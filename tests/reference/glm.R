# Writes glm.json, for estimators/test_glm.py. Run in this folder: Rscript glm.R
library(sandwich)
table_of <- function(name) {
  parts <- strsplit(name, "/")[[1]]
  d <- as.data.frame(getExportedValue(parts[1], parts[2]))
  # As text, so that the levels sort as they do in a CSV file.
  for (column in names(d)) if (is.factor(d[[column]])) d[[column]] <- as.character(d[[column]])
  d
}
invisible(Sys.setlocale("LC_COLLATE", "C"))
tight <- glm.control(1e-15, 500)
cases <- list()
add <- function(data, formula, family, link = NULL, ..., cluster_by = NULL, tables = FALSE) {
  options <- list(...)
  d <- table_of(data)
  if (data == "MASS/ships") d <- d[d$service > 0, ]
  f <- as.formula(formula)
  d$w <- if (is.null(options$weights)) 1 else d[[options$weights]]
  if (!is.null(options$exposure)) f <- update(f, paste(". ~ . + offset(log(", options$exposure, "))"))
  if (!is.null(options$trials)) {
    d$w <- d[[options$trials]]
    d$share <- eval(f[[2]], d) / d$w
    f <- update(f, share ~ .)
  }
  l <- if (!is.null(link)) link else switch(family, binomial = , quasibinomial = "logit", gaussian = "identity", "log")
  theta <- options$theta
  if (family == "negative_binomial" && is.null(theta)) {
    nb <- do.call(MASS::glm.nb, list(f, d, link = l, control = glm.control(1e-13, 400)))
    theta <- nb$theta
  }
  distribution <- switch(family,
    gamma = do.call(Gamma, list(l)),
    negative_binomial = do.call(MASS::negative.binomial, list(theta, l)),
    tweedie = statmod::tweedie(options$power, c(log = 0, identity = 1, inverse = -1)[[l]]),
    do.call(family, list(l)))
  m <- do.call(glm, list(f, distribution, d, d$w, control = tight))
  # R stops on the deviance, which leaves the coefficients half of its digits, and takes its errors from the step before.
  for (again in 1:60) m <- do.call(glm, list(f, distribution, d, d$w, start = coef(m), control = tight))
  scale <- if (family == "negative_binomial") 1
  answer <- list(
    data = data, formula = formula, options = c(list(family = family, link = l), options),
    coef = coef(m), stderr = sqrt(diag(vcov(m, dispersion = scale))), p = summary(m, dispersion = scale)$coefficients[, 4],
    deviance = m$deviance, null_deviance = m$null.deviance, df_resid = m$df.residual,
    pearson = sum(residuals(m, "pearson")^2), aic = AIC(m)
  )
  if (family == "negative_binomial" && is.null(options$theta)) {
    exact <- MASS::theta.ml(m$y, fitted(m), limit = 100, eps = 1e-11)  # glm.nb's error is from an earlier step
    answer[c("theta", "theta_stderr", "aic")] <- list(theta, attr(exact, "SE"), AIC(nb))
  }
  if (!is.null(cluster_by)) {
    answer$cluster_by <- cluster_by
    answer$robust <- lapply(list(HC0 = vcovHC(m, "HC0"), HC1 = vcovHC(m, "HC1"), HC3 = vcovHC(m, "HC3"),
                                 cluster = vcovCL(m, d[[cluster_by]], "HC1")), function(v) sqrt(diag(v)))
    first <- 1:5
    answer$diagnostics <- list(fitted = fitted(m)[first], leverage = hatvalues(m)[first], standardized = rstandard(m)[first],
                               studentized = rstudent(m)[first], cooks = cooks.distance(m)[first])
    link_scale <- predict(m, d[first, ], se.fit = TRUE)
    answer$predicted <- list(link = link_scale$fit, stderr = link_scale$se.fit)
  }
  if (tables) {
    has_dispersion <- !family %in% c("poisson", "binomial", "negative_binomial")
    one <- anova(m, dispersion = scale, test = if (has_dispersion) "F" else "Chisq")[-1, ]
    answer$anova_1 <- list(df = one$Df, deviance = one$Deviance, resid_deviance = one$`Resid. Dev`, p = one[[ncol(one)]])
    two <- car::Anova(m, test.statistic = if (has_dispersion) "F" else "LR")[seq_len(nrow(one)), ]
    answer$anova_2 <- list(df = two$Df, deviance = two[[1]], p = two[[ncol(two)]])
    if (family == "negative_binomial") {  # car divides by an estimated dispersion
      answer$anova_2 <- list(df = two$Df, deviance = two[[1]] * summary(m)$dispersion)
    }
  }
  cases[[length(cases) + 1]] <<- answer
}

ships <- "incidents ~ type + year + period"
days <- "Days ~ Eth * Sex + Age + Lrn"
breaks <- "breaks ~ wool * tension"
interlocks <- "interlocks ~ log(assets) * nation"
add("MASS/ships", ships, "poisson", exposure = "service", cluster_by = "year", tables = TRUE)
add("MASS/ships", "incidents ~ 0 + year + offset(log(service))", "poisson", weights = "period")
add("carData/Ornstein", interlocks, "poisson", cluster_by = "sector", tables = TRUE)
add("MASS/Insurance", "Claims ~ Group + Age", "poisson", exposure = "Holders")
add("datasets/warpbreaks", "breaks ~ wool + tension", "poisson", "identity")
add("MASS/ships", ships, "quasipoisson", exposure = "service")
add("MASS/quine", days, "quasipoisson", tables = TRUE)
add("datasets/warpbreaks", breaks, "quasipoisson")
add("carData/Ornstein", interlocks, "quasipoisson", cluster_by = "sector")
add("MASS/quine", days, "negative_binomial")
add("carData/Ornstein", "interlocks ~ nation + sector", "negative_binomial", exposure = "assets")
add("datasets/warpbreaks", breaks, "negative_binomial")
add("datasets/warpbreaks", "breaks ~ wool + tension", "negative_binomial", "identity")
add("carData/Depredations", "late ~ longitude + latitude + number + early", "negative_binomial")  # θ is slow to settle
add("MASS/quine", days, "negative_binomial", theta = 2, tables = TRUE)
for (link in c("logit", "probit", "cloglog")) {
  add("MASS/menarche", "Menarche ~ Age", "binomial", link, trials = "Total")
  add("MASS/birthwt", "low ~ age * smoke + lwt + I(lwt^2)", "binomial", link, cluster_by = "ftv", tables = TRUE)
}
add("datasets/infert", "case ~ education + spontaneous + induced + offset(age / 20)", "binomial")
add("MASS/snails", "Deaths ~ Species + Exposure * Temp", "binomial", trials = "N", cluster_by = "Rel.Hum", tables = TRUE)
add("MASS/birthwt", "low ~ smoke + ui", "binomial", "log")
add("MASS/birthwt", "low ~ smoke + ui", "binomial", "identity")
add("MASS/menarche", "Menarche ~ Age", "quasibinomial", "probit", trials = "Total")
add("MASS/snails", "Deaths ~ Species + Exposure", "quasibinomial", trials = "N")
add("MASS/Insurance", "Claims ~ Group + Age", "quasibinomial", trials = "Holders")
for (family in c("gamma", "gaussian")) {
  add("datasets/airquality", "Ozone ~ Solar.R + Wind + Temp", family, "log")
  add("datasets/mtcars", "mpg ~ wt * hp", family, "inverse", cluster_by = "carb", tables = TRUE)
  add("datasets/trees", "Volume ~ Girth + Height", family, "identity", weights = "Height")
}
add("carData/Salaries", "salary ~ rank + discipline + yrs.service", "gamma")
add("MASS/quine", days, "tweedie", power = 1.5)
add("MASS/Insurance", "Claims ~ Group + Age", "tweedie", power = 1.2, exposure = "Holders")
add("datasets/trees", "Volume ~ log(Girth) + log(Height)", "tweedie", power = 3)
add("datasets/trees", "Volume ~ log(Girth) + log(Height)", "tweedie", power = 2)
jsonlite::write_json(cases, "glm.json", digits = I(15), auto_unbox = TRUE, na = "null")
