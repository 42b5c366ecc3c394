# Lets R read fitline's formulas, and name the results as fitline does.

# A level called "[north]" makes R name its column district[north]. Radix order is code-point order.
as_category <- function(values) {
  levels <- sort(unique(values), method = "radix")
  labels <- if (is.logical(values)) ifelse(levels, "True", "False") else levels
  factor(values, levels, paste0("[", labels, "]"))
}

with_categories <- function(data) {
  data[] <- lapply(data, function(column) if (is.numeric(column)) column else as_category(column))
  data
}

C <- function(values, base = NULL) {
  if (!is.factor(values)) values <- as_category(values)
  if (is.null(base)) values else relevel(values, paste0("[", base, "]"))
}

poly <- function(x, degree) {
  structure(outer(x, seq_len(degree), `^`), dimnames = list(NULL, paste0("^", seq_len(degree))))
}

spelled <- function(names) {
  names <- sub("(Intercept)", "Intercept", names, fixed = TRUE)
  names <- gsub("\\bC\\(([\\w.]+)[^)]*\\)", "\\1", names, perl = TRUE)
  names <- gsub("poly\\(([\\w.]+), \\d+\\)(\\^\\d+)", "\\1\\2", names, perl = TRUE)
  names <- gsub("\\bI\\(([\\w.]+\\^\\d+)\\)", "\\1", names, perl = TRUE)
  names <- gsub("\\^1\\b", "", names, perl = TRUE)
  I(gsub("/", " / ", names, fixed = TRUE))
}
