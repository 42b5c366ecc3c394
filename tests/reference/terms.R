# R's answers for conditions, dates, splines and bins. Run in tests/ as `python -m reference.terms`.
suppressMessages({library(jsonlite); library(splines)})
arguments <- commandArgs(TRUE)

center <- function(x) scale(x, scale = FALSE)
part <- function(date, code) as.integer(format(as.POSIXct(date, tz = "UTC"), code))
year <- function(date) part(date, "%Y")
month <- function(date) factor(part(date, "%m"))
quarter <- function(date) factor(quarters(as.Date(date)))
weekday <- function(date) factor(part(date, "%u"))
hour <- function(date) factor(part(date, "%H"))

answer <- function(case) {
  data <- read.csv(case$file, na.strings = "")
  if (!is.null(data$date)) data$date <- as.Date(data$date)
  if (!is.null(case$where)) data <- subset(data, eval(str2lang(case$where)))
  # fitline learns knots from the rows that it fits, where R would look at incomplete rows too.
  if (isTRUE(case$complete)) data <- na.omit(data[all.vars(as.formula(case$formula))])
  data$w <- eval(str2lang(if (is.null(case$weights)) "1" else case$weights), data)
  fit <- lm(as.formula(case$formula), data, weights = w)
  found <- list(n = nobs(fit), coef = unname(coef(fit)), stderr = unname(sqrt(diag(vcov(fit)))))
  if (!is.null(case$new)) {
    new <- as.data.frame(lapply(case$new, unlist))
    if (!is.null(new$date)) new$date <- as.Date(new$date)
    w <- eval(str2lang(if (is.null(case$weights)) "1" else case$weights), new)
    found$intervals <- unname(predict(fit, new, interval = "prediction", weights = w))
  }
  found
}
answers <- suppressWarnings(lapply(read_json(arguments[1]), answer))
lines <- sprintf(' "%s": %s', names(answers), sapply(answers, toJSON, digits = I(15), auto_unbox = TRUE))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), arguments[2])
