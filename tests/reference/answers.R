# Answers the questions that regenerate.py leaves in a folder. __init__.py describes the result.

source("spelling.R")
folder <- commandArgs(trailingOnly = TRUE)[1]

# I() keeps a vector of length one a list in JSON.
vec <- function(values) I(unname(as.vector(values)))
bounds <- function(centre, half_width) unname(cbind(centre - half_width, centre + half_width))
row_numbers <- function(frame) vec(as.integer(rownames(frame)) - 1L)
column <- function(data, name) if (is.null(name)) NULL else data[[name]]

# ---- Covariances

fixest_ssc <- function(g_df) list(K.adj = TRUE, G.adj = TRUE, G.df = g_df, t.df = "min")

clustered_lm <- function(case, data, g_df) {
  weights <- if (is.null(case$options$weights)) rep(1, nrow(data)) else data[[case$options$weights]]
  fit <- fixest::feols(as.formula(case$formula), data, weights = weights, notes = FALSE)
  found <- vcov(fit, cluster = unlist(case$options$cluster), ssc = do.call(fixest::ssc, fixest_ssc(g_df)),
                vcov_fix = FALSE)
  matrix(found, nrow(found))
}

# The covariance that the options ask for, its degrees of freedom, and any other convention worth keeping.
covariance <- function(fit, case, data) {
  options <- case$options
  if (is.null(options$cluster)) {
    matrix <- if (is.null(options$cov)) vcov(fit)
      else if (options$cov == "HAC") sandwich::NeweyWest(fit, lag = options$lags, prewhite = FALSE, adjust = TRUE)
      else sandwich::vcovHC(fit, type = options$cov)
    return(list(matrix = matrix, df = df.residual(fit), robust = !is.null(options$cov)))
  }
  keys <- droplevels(data[rownames(model.frame(fit)), unlist(options$cluster), drop = FALSE])
  by_sandwich <- function(type) sandwich::vcovCL(fit, cluster = keys, type = type, cadjust = TRUE)
  found <- list(df = min(lengths(lapply(keys, unique))) - 1, robust = TRUE)
  if (inherits(fit, "glm")) {
    return(c(found, list(matrix = by_sandwich("HC1"), also = list(stderr_g_only = stderr_of(by_sandwich("HC0"))))))
  }
  own_g <- clustered_lm(case, data, "conventional")
  stopifnot(all.equal(own_g, unname(by_sandwich("HC1")), tolerance = 1e-9))
  also <- list(ssc = fixest_ssc("min"))
  if (ncol(keys) > 1) also$stderr_own_g <- stderr_of(own_g)
  c(found, list(matrix = clustered_lm(case, data, "min"), also = also))
}

stderr_of <- function(matrix) vec(sqrt(diag(matrix)))

# ---- Tests and diagnostics

wald <- function(fit, cov, restrictions, values) {
  chisq <- car::linearHypothesis(fit, restrictions, values, vcov. = cov$matrix, test = "Chisq")$Chisq[2]
  df <- nrow(restrictions)
  list(df = df, chisq = chisq, chisq_p = pchisq(chisq, df, lower.tail = FALSE),
       f = chisq / df, f_p = pf(chisq / df, df, cov$df, lower.tail = FALSE))
}

test_hypothesis <- function(hypothesis, fit, cov) {
  names <- spelled(names(coef(fit)))
  restrictions <- t(sapply(hypothesis$equations, function(equation) {
    replace(numeric(length(names)), match(names(equation$left), names), unlist(equation$left))
  }))
  c(list(text = hypothesis$text), wald(fit, cov, restrictions, sapply(hypothesis$equations, `[[`, "right")))
}

anova_table <- function(table) {
  list(labels = spelled(rownames(table)), df = vec(table$Df), sum_sq = vec(table$`Sum Sq`),
       f = vec(table$`F value`), p = vec(table$`Pr(>F)`))
}

inflation <- function(fit) {
  by_term <- car::vif(fit)
  if (!is.matrix(by_term)) by_term <- cbind(by_term, 1, sqrt(by_term))
  by_column <- diag(solve(cov2cor(vcov(fit)[-1, -1])))
  list(names = spelled(names(by_column)), vif = vec(by_column), labels = spelled(rownames(by_term)),
       gvif = vec(by_term[, 1]), df = vec(by_term[, 2]), gvif_scaled = vec(by_term[, 3]))
}

diagnostics <- function(fit) {
  list(rows = row_numbers(model.frame(fit)), fitted = vec(fitted(fit)), residual = vec(residuals(fit)),
       leverage = vec(hatvalues(fit)), standardized = vec(rstandard(fit)), studentized = vec(rstudent(fit)),
       cooks = vec(cooks.distance(fit)))
}

checks <- function(fit) {
  chisq_test <- function(test) list(chisq = test$statistic[[1]], df = test$parameter[[1]], p = test$p.value[[1]])
  reset <- lmtest::resettest(fit, power = 2:3, type = "fitted")
  moment <- function(power) mean(residuals(fit)^power)
  jarque_bera <- nobs(fit) / 6 * (moment(3)^2 / moment(2)^3 + (moment(4) / moment(2)^2 - 3)^2 / 4)
  list(reset = list(f = reset$statistic[[1]], df = vec(reset$parameter), p = reset$p.value),
       breusch_pagan = chisq_test(lmtest::bptest(fit)),
       breusch_pagan_unstudentized = chisq_test(lmtest::bptest(fit, studentize = FALSE)),
       durbin_watson = lmtest::dwtest(fit)$statistic[[1]],
       jarque_bera = list(chisq = jarque_bera, p = pchisq(jarque_bera, 2, lower.tail = FALSE)))
}

likelihood_ratio <- function(small, large) {
  test <- lmtest::lrtest(small, large)
  list(df = test$Df[2], chisq = test$Chisq[2], p = test$`Pr(>Chisq)`[2])
}

# ---- What least squares and logistic fits share

# Frequencies mean repeated rows. Each copy remembers its row in the table.
repeated <- function(data, case) {
  rows <- seq_len(nrow(data))
  if (!is.null(case$options$counts)) rows <- rep(rows, data[[case$options$counts]])
  structure(data.frame(data[rows, ], row.names = NULL, check.names = FALSE), original = rows)
}

# The first five rows that were fitted with a positive weight, and the linear predictor there.
first_rows <- function(fit, data, cov) {
  frame <- model.frame(fit)
  used <- as.integer(rownames(frame))
  original <- attr(data, "original")[used]
  weights <- if (is.null(model.weights(frame))) rep(1, nrow(frame)) else model.weights(frame)
  chosen <- head(which(!duplicated(original) & weights > 0), 5)
  kept <- !is.na(coef(fit))
  x <- model.matrix(fit)[chosen, kept, drop = FALSE]
  list(data = data[used[chosen], ], rows = vec(original[chosen] - 1L), weights = weights[chosen],
       link = drop(x %*% coef(fit)[kept]), stderr = sqrt(rowSums((x %*% cov$matrix[kept, kept]) * x)))
}

common_answers <- function(fit, case, cov, quantile) {
  answers <- list(
    names = spelled(names(coef(fit))), coef = vec(coef(fit)), stderr = stderr_of(cov$matrix),
    conf_int = bounds(coef(fit), quantile * sqrt(diag(cov$matrix))),
    n = nobs(fit), n_dropped = length(fit$na.action), df_resid = df.residual(fit), df = cov$df,
    loglik = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit)
  )
  if (length(coef(fit)) <= 8) answers$cov <- unname(cov$matrix)
  if (!is.null(case$hypotheses)) answers$hypotheses <- lapply(case$hypotheses, test_hypothesis, fit, cov)
  if ("vif" %in% case$ask) answers$vif <- inflation(fit)
  c(answers, cov$also)
}

# ---- One function for each kind of case

fit_lm <- function(formula, case, data) {
  do.call(lm, list(as.formula(formula), data, weights = column(data, case$options$weights)))
}

answer_lm <- function(case, data) {
  data <- repeated(data, case)
  fit <- fit_lm(case$formula, case, data)
  cov <- covariance(fit, case, data)
  summary <- summary(fit)
  quantile <- qt(0.975, cov$df)
  t <- coef(fit) / sqrt(diag(cov$matrix))
  f <- summary$fstatistic
  overall <- if (cov$robust) wald(fit, cov, diag(length(t))[-1, , drop = FALSE], rep(0, length(t) - 1))
    else list(f = f[[1]], f_p = pf(f[[1]], f[[2]], f[[3]], lower.tail = FALSE))
  first <- first_rows(fit, data, cov)
  answers <- c(common_answers(fit, case, cov, quantile), list(
    t = vec(t), p = vec(2 * pt(-abs(t), cov$df)), sigma = summary$sigma, sse = deviance(fit),
    r2 = summary$r.squared, r2_adj = summary$adj.r.squared, f = overall$f, f_p = overall$f_p,
    predictions = list(rows = first$rows, fit = vec(first$link),
                       confidence = bounds(first$link, quantile * first$stderr))
  ))
  if (!cov$robust) {
    interval <- function(kind) unname(predict(fit, first$data, interval = kind, weights = first$weights)[, -1])
    stopifnot(all.equal(interval("confidence"), answers$predictions$confidence),
              all.equal(unname(confint(fit)), answers$conf_int))
    answers$predictions$prediction <- interval("prediction")
  }
  if ("anova" %in% case$ask) {
    answers$anova <- anova_table(anova(fit))
    answers$anova_type2 <- anova_table(car::Anova(fit, type = 2))
  }
  if ("diagnostics" %in% case$ask) answers$diagnostics <- diagnostics(fit)
  if ("checks" %in% case$ask) answers$checks <- checks(fit)
  if (!is.null(case$smaller)) {
    small <- fit_lm(case$smaller, case, data)
    nested <- anova(small, fit)
    ratio <- likelihood_ratio(small, fit)
    answers$comparison <- list(df = nested$Df[2], f = nested$F[2], p = nested$`Pr(>F)`[2],
                               chisq = ratio$chisq, chisq_p = ratio$p)
  }
  answers
}

fit_glm <- function(formula, data) {
  from <- function(start) {
    do.call(glm, list(as.formula(formula), binomial, data, start = start, epsilon = 1e-14, maxit = 100))
  }
  # glm's covariance uses the weights of the step before the last, so start again from the solution.
  fit <- from(coef(from(NULL)))
  stopifnot(fit$converged)
  fit
}

answer_glm <- function(case, data) {
  data <- repeated(data, case)
  fit <- fit_glm(case$formula, data)
  cov <- covariance(fit, case, data)
  quantile <- qnorm(0.975)
  z <- coef(fit) / sqrt(diag(cov$matrix))
  first <- first_rows(fit, data, cov)
  response <- model.response(model.frame(fit))
  events <- fit$y == 1
  # The Mann-Whitney form of the AUC. Rounding keeps equal rows tied.
  rank_sum <- sum(rank(round(fit$linear.predictors, 11))[events])
  answers <- c(common_answers(fit, case, cov, quantile), list(
    z = vec(z), p = vec(2 * pnorm(-abs(z))), deviance = deviance(fit), null_deviance = fit$null.deviance,
    event = if (is.factor(response)) gsub("[][]", "", levels(response)[2]) else "1",
    log_loss = -mean(dbinom(fit$y, 1, fitted(fit), log = TRUE)),
    auc = (rank_sum - choose(sum(events) + 1, 2)) / sum(events) / sum(!events),
    predictions = list(rows = first$rows, fit = vec(plogis(first$link)),
                       confidence = plogis(bounds(first$link, quantile * first$stderr)))
  ))
  if (cov$robust) answers$p_t <- vec(2 * pt(-abs(z), cov$df))
  if (!is.null(case$smaller)) answers$comparison <- likelihood_ratio(fit_glm(case$smaller, data), fit)
  answers
}

answer_firth <- function(case, data) {
  formula <- as.formula(case$formula)
  control <- logistf::logistf.control(maxit = 5000, lconv = 1e-12, gconv = 1e-11, xconv = 1e-12)
  fit <- logistf::logistf(formula, data, pl = FALSE, control = control)
  x <- model.matrix(formula, data)
  p <- plogis(drop(x %*% coef(fit)))
  fisher <- solve(crossprod(x, x * p * (1 - p)))
  leverage <- rowSums((x %*% fisher) * x) * p * (1 - p)
  stopifnot(max(abs(crossprod(x, fit$y - p + leverage * (0.5 - p)))) < 1e-9,
            all.equal(unname(fit$var), unname(solve(crossprod(x, x * p * (1 - p) * (1 + leverage))))))
  list(names = spelled(names(coef(fit))), coef = vec(coef(fit)), n = nrow(x),
       penalized_loglik = fit$loglik[["full"]], stderr = stderr_of(fit$var), stderr_fisher = stderr_of(fisher))
}

line_data <- function(case, data) setNames(model.frame(as.formula(case$formula), data), c("y", "x"))

answer_press <- function(case, data) {
  line <- line_data(case, data)
  press <- sapply(case$degrees, function(degree) {
    sum(rstandard(lm(y ~ stats::poly(x, degree), line), type = "predictive")^2)
  })
  list(degrees = vec(unlist(case$degrees)), press = vec(press), n = nrow(line))
}

# Fieller's limits are the x at which the band around the line crosses y0.
answer_calibration <- function(case, data) {
  line <- line_data(case, data)
  fit <- lm(y ~ x, line)
  slope <- coef(fit)[[2]]
  sxx <- sum((line$x - mean(line$x))^2)
  offset <- (case$y0 - mean(line$y)) / slope
  scale <- qt(0.975, df.residual(fit)) * sigma(fit) / abs(slope)
  g <- scale^2 / sxx
  limits <- function(new_readings, band) {
    half_width <- scale * sqrt(offset^2 / sxx + (1 - g) * (new_readings + 1 / nrow(line)))
    x <- mean(line$x) + (offset + c(-1, 1) * half_width) / (1 - g)
    edges <- predict(fit, data.frame(x), interval = band)[, -1]
    stopifnot(apply(abs(edges - case$y0), 1, min) < 1e-10)
    vec(x)
  }
  list(y0 = case$y0, x = mean(line$x) + offset, interval = limits(1, "prediction"),
       mean_interval = limits(0, "confidence"))
}

deming_line <- function(line, ratio) {
  spread <- var(line$y) - ratio * var(line$x)
  sxy <- cov(line$x, line$y)
  slope <- (spread + sqrt(spread^2 + 4 * ratio * sxy^2)) / (2 * sxy)
  c(mean(line$y) - slope * mean(line$x), slope)
}

answer_deming <- function(case, data) {
  line <- line_data(case, data)
  n <- nrow(line)
  lapply(case$ratios, function(ratio) {
    estimate <- deming_line(line, ratio)
    left_out <- sapply(seq_len(n), function(row) deming_line(line[-row, ], ratio))
    stderr <- sqrt((n - 1) / n * rowSums((left_out - rowMeans(left_out))^2))
    list(ratio = ratio, intercept = estimate[1], slope = estimate[2],
         intercept_stderr = stderr[1], slope_stderr = stderr[2])
  })
}

# ---- Run

answer <- function(name, case) {
  data <- read.csv(file.path(folder, paste0(name, ".csv")), na.strings = "", check.names = FALSE)
  withCallingHandlers(get(paste0("answer_", case$model))(case, with_categories(data)),
                      error = function(error) message("In case ", name, ":"))
}

factorial <- with_categories(expand.grid(
  x = 1:2, z = 1:2, w = 1:2, g = c("a", "b", "c"), h = c("p", "q"), k = c("u", "v"), flag = c(FALSE, TRUE),
  stringsAsFactors = FALSE
))
coding <- function(formula) spelled(colnames(model.matrix(as.formula(formula), factorial)))

questions <- jsonlite::read_json(file.path(folder, "questions.json"))
packages <- c("base", "sandwich", "car", "lmtest", "fixest", "logistf")
jsonlite::write_json(
  list(versions = sapply(packages, function(name) as.character(packageVersion(name)), simplify = FALSE),
       cases = Map(answer, names(questions$cases), questions$cases),
       codings = sapply(unique(unlist(questions$codings)), coding, simplify = FALSE)),
  file.path(folder, "answers.json"), auto_unbox = TRUE, digits = I(17), na = "null"
)
