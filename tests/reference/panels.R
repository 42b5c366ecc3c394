# fixest's answers to the cases in panels.py, which runs this.
library(fixest)
folder <- commandArgs(trailingOnly = TRUE)[1]
setFixest_notes(FALSE)

answer <- function(case) {
  d <- read.csv(file.path(folder, paste0(case$table, ".csv")), na.strings = "")
  vcov <- if (!is.null(case$cluster)) reformulate(case$cluster) else if (is.null(case$cov)) "iid" else "hetero"
  weights <- if (!is.null(case$weights)) d[[case$weights]]
  formula <- as.formula(case$formula)
  if (is.null(case$family)) {
    m <- feols(formula, d, vcov = vcov, weights = weights, fixef.tol = 1e-11)
    own <- list(r2 = r2(m, "r2"), r2_adj = r2(m, "ar2"), r2_within = r2(m, "wr2"), sse = m$ssr)
  } else {
    # Like glm, fitline gives a Poisson fit's classical errors no small-sample factor.
    ssc <- ssc(K.adj = !identical(vcov, "iid"))
    poisson <- function(...) fepois(formula, d, vcov = vcov, weights = weights, ssc = ssc, fixef.tol = 1e-11, glm.tol = 1e-12, ...)
    # Its errors come from the weights of the step before the last, so it is started again at its answer.
    m <- poisson()
    d <- d[obs(m), ]
    weights <- weights[obs(m)]
    m <- poisson(mustart = fitted(m))
    own <- list(deviance = deviance(m), loglik = as.numeric(logLik(m)))
  }
  if (isTRUE(m$is_iv)) {
    w <- if (is.null(weights)) rep(1, nobs(m)) else weights[obs(m)]
    sse <- sum(w * resid(m)^2)
    own$sse <- sse
    tests <- fitstat(m, ~ ivwald + wh + sargan)
    own$first_stage_f <- I(unname(sapply(tests[grep("ivwald", names(tests))], `[[`, "stat")))
    own$wu_hausman <- tests$wh$stat
    own$sargan <- if (is.list(tests$sargan)) tests$sargan$stat
    if (!is.null(weights)) {
      # fixest's R2 leaves the weights out of the second stage's residuals, so that stage is fitted again.
      second <- d[obs(m), ]
      for (name in names(m$iv_first_stage)) second[[name]] <- fitted(m$iv_first_stage[[name]])
      terms <- paste("~", paste(names(m$iv_first_stage), collapse = " + "), "+")
      plain <- sub("~", terms, sub("[|][^|]*$", "", case$formula))
      own[c("r2", "r2_adj", "r2_within")] <- r2(feols(as.formula(plain), second, weights = w), c("r2", "ar2", "wr2"))
      # fixest's weighted Sargan statistic changes with the weights' unit and can be negative, so this is n times R2 from the definition.
      d$left <- replace(rep(NA, nrow(d)), obs(m), resid(m))
      auxiliary <- feols(xpd(formula(m$iv_first_stage[[1]]), lhs = ~left), d, weights = weights)
      own$sargan <- nobs(m) * (1 - sum(w * resid(auxiliary)^2) / sse)
    }
    first <- summary(m$iv_first_stage[[1]], vcov = vcov)
    own$first_stage <- list(coef = as.list(coef(first)), stderr = as.list(se(first)))
  }
  c(list(n = nobs(m), coef = as.list(coef(m)), stderr = as.list(se(m)), p = as.list(pvalue(m))), lapply(own, unname_one))
}
unname_one <- function(value) if (is.list(value)) value else unname(value)

answers <- lapply(jsonlite::fromJSON(file.path(folder, "cases.json")), answer)
lines <- sapply(answers, jsonlite::toJSON, auto_unbox = TRUE, digits = I(15), na = "null")
writeLines(c("{", paste0('"', names(lines), '": ', lines, c(rep(",", length(lines) - 1), "")), "}"), "panels.json")
