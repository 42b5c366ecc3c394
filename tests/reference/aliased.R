# Type 2 tables of models with aliased terms. Run from this folder: Rscript aliased.R
set.seed(1)
d <- expand.grid(rep = 1:4, plot = 1:9)[-c(2, 7, 8, 30), ]
d$site <- letters[(d$plot - 1) %/% 3 + 1]
d$height <- round(runif(9, 1, 9), 1)[d$plot]
d$plot <- paste0("p", d$plot)
d$a <- sample(c("u", "v", "w"), nrow(d), TRUE)
d$a[d$site == "a" & d$a == "u"] <- "v"
d$x <- round(rnorm(nrow(d)), 2)
d$twice <- 2 * d$x
d$y <- round(rnorm(nrow(d)) + d$x + (d$site == "b"), 2)
formulas <- c("y ~ site + plot", "y ~ plot + site + x", "y ~ site * a", "y ~ site * a + x", "y ~ x + twice + a",
              "y ~ height + plot + x", "y ~ site * x + plot", "y ~ site + site:plot", "y ~ height * a + plot")
tables <- lapply(setNames(nm = formulas), function(formula) {
  found <- suppressMessages(car::Anova(lm(as.formula(formula), d), singular.ok = TRUE))
  list(name = rownames(found), df = found$Df, sum_sq = found$`Sum Sq`, p = found$`Pr(>F)`)
})
jsonlite::write_json(list(data = as.list(d), tables = tables), "aliased.json", digits = NA, na = "null")
