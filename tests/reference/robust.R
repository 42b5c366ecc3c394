# Writes robust.json, for the tests in estimators/{robust,quantile,multinomial}. Run in this folder: Rscript robust.R
suppressMessages({library(robustbase); library(quantreg); library(nnet); library(sandwich); library(emmeans)})
table_of <- function(name) {
  parts <- strsplit(name, "/")[[1]]
  get(data(list = parts[2], package = parts[1], envir = environment()))
}
stderr_of <- function(v) unname(sqrt(diag(v)))
each <- function(answer, ...) lapply(list(...), function(case) {
  data <- table_of(case[[1]])
  data$w <- if (is.null(case$weights)) 1 else data[[case$weights]]
  formula <- as.formula(case[[2]])
  levels <- lapply(Filter(is.factor, data), levels)
  c(list(dataset = case[[1]], formula = case[[2]], levels = levels), case[-(1:2)], answer(formula, data, case))
})

mm <- function(formula, data, case) {
  set.seed(1)
  tight <- lmrob.control(nResample = 5000, best.r.s = 20, refine.tol = 1e-13, rel.tol = 1e-13, scale.tol = 1e-14,
                         k.max = 5000, max.it = 5000, maxit.scale = 5000)
  m <- do.call(lmrob, list(formula, data, weights = data$w, control = tight))
  # When it has refined several candidates, lmrob 0.99-7 may keep the S-residuals of one that lost, and base its errors
  # on those. So its own formula is given the residuals of its S-coefficients.
  x <- model.matrix(m$terms, m$model) * sqrt(m$weights)
  y <- model.response(m$model) * sqrt(m$weights)
  own <- m
  own$na.action <- NULL
  own$residuals <- c(y - x %*% coef(m))
  own$init <- list(residuals = c(y - x %*% m$init.S$coefficients))
  weights <- weights(m, "robustness")
  list(coef = unname(coef(m)), stderr = stderr_of(robustbase:::.vcov.avar1(own, x)), scale = m$scale,
       set_aside = I(match(names(weights), rownames(data))[weights == 0] - 1), first_weights = unname(weights[1:3]))
}

huber <- function(formula, data, case) {
  m <- do.call(MASS::rlm, list(formula, data, weights = data$w, acc = 1e-15, maxit = 5000))
  robust <- if (is.null(case$weights)) list(
    HC0 = stderr_of(sandwich(m)),
    clustered = stderr_of(vcovCL(m, seq_len(nobs(m)) %% 7, type = "HC1"))
  )
  c(list(coef = unname(coef(m)), stderr = unname(summary(m)$coefficients[, 2]), scale = m$s), robust)
}

# summary.rq takes 1.5e-8 from each gap between two fits, whatever its units. In these units that is nothing.
LARGE <- 2^30
quantiles <- function(formula, data, case) {
  data[[all.vars(formula)[1]]] <- data[[all.vars(formula)[1]]] * LARGE
  fits <- lapply(case$q, function(q) do.call(rq, list(formula, q, data, weights = data$w)))
  errors <- sapply(fits, function(m) suppressWarnings(summary(m, se = "nid"))$coefficients[, 2])
  same <- if (length(fits) > 1) list(same_slopes = suppressWarnings(do.call(anova, fits))$table$Tn)
  c(list(coef = c(sapply(fits, coef)) / LARGE, stderr = c(errors) / LARGE, loss = I(sapply(fits, function(m) sum(m$weights * pmax(m$tau * resid(m), (m$tau - 1) * resid(m)))) / LARGE)), same)
}

# multinom stops at about six digits, so its answer is also finished by Newton's steps with nnet's own Hessian.
classes <- function(formula, data, case) {
  m <- do.call(multinom, list(formula, data, weights = data$w, reltol = 1e-16, maxit = 10000, trace = FALSE))
  x <- model.matrix(m)
  y <- fitted(m) + residuals(m)
  w <- c(m$weights)
  as_given <- b <- c(t(coef(m)))
  for (step in 1:6) {
    odds <- exp(cbind(0, x %*% matrix(b, ncol(x))))
    m$fitted.values[] <- p <- odds / rowSums(odds)
    scores <- do.call(cbind, lapply(2:ncol(y), function(k) x * w * (y - p)[, k]))
    bread <- solve(nnet:::multinomHess(m, x))
    b <- b + c(bread %*% colSums(scores))
  }
  n <- nrow(x)
  sums <- rowsum(scores, seq_len(n) %% 7)
  asked <- if (!is.null(case$means)) {
    means <- summary(emmeans(m, c(case$means, all.vars(formula)[1]), data = data))
    slopes <- marginaleffects::avg_slopes(m, newdata = data)
    list(means_table = list(estimate = means$prob, stderr = means$SE),
         effects = as.list(as.data.frame(slopes)[c("group", "term", "contrast", "estimate", "std.error")]))
  }
  c(list(classes = m$lev, as_given = as_given, coef = b, stderr = stderr_of(bread), deviance = m$deviance, aic = m$AIC,
         first_row = unname(p[1, ]), HC0 = stderr_of(bread %*% crossprod(scores) %*% bread),
         clustered = stderr_of(bread %*% crossprod(sums) %*% bread * 7 / 6 * (n - 1) / (n - length(b)))), asked)
}

jsonlite::write_json(list(
  mm = each(mm,
    list("robustbase/starsCYG", "log.light ~ log.Te"),
    list("robustbase/hbk", "Y ~ X1 + X2 + X3"),
    list("robustbase/coleman", "Y ~ salaryP + fatherWc + sstatus + teacherSc + motherLev"),
    list("carData/Prestige", "prestige ~ income + education + type"),
    list("datasets/mtcars", "mpg ~ wt + qsec", weights = "hp")),
  huber = each(huber,
    list("datasets/stackloss", "stack.loss ~ Air.Flow + Water.Temp + Acid.Conc."),
    list("carData/Duncan", "prestige ~ income + education + type"),
    list("MASS/hills", "time ~ dist + climb"),
    list("datasets/mtcars", "mpg ~ wt + qsec", weights = "hp")),
  quantile = each(quantiles,
    list("quantreg/engel", "foodexp ~ income", q = c(0.1, 0.25, 0.5, 0.75, 0.9)),
    list("MASS/Boston", "medv ~ crim + rm + lstat + nox", q = 0.5),
    list("datasets/airquality", "Ozone ~ Wind + Temp + Solar.R", q = 0.8),
    list("carData/Prestige", "prestige ~ income + education", q = 0.4, weights = "census")),
  multinomial = each(classes,
    list("carData/Womenlf", "partic ~ hincome + children + region", means = "children"),
    list("carData/BEPS", "vote ~ age + Europe * political.knowledge + gender"),
    list("carData/Chile", "vote ~ statusquo + age + sex + education"),
    list("MASS/housing", "Sat ~ Infl + Type + Cont", weights = "Freq"))
), "robust.json", digits = I(17), auto_unbox = TRUE)
