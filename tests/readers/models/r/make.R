# Makes the files in this folder from synthetic data:  cd tests/readers/models/r && Rscript make.R
library(rpart)
set.seed(1)

people <- function(n) {
  age <- round(runif(n, 18, 80))
  grades <- c("low", "middle", "high", "top")
  table <- data.frame(
    age = age,
    `pay rate` = round(age / 4 + rnorm(n, sd = 3), 2),
    region = factor(sample(c("NA", "EU", "01", "Süd", "rare"), n, TRUE, c(3, 3, 3, 3, 0.3))),
    grade = factor(grades[pmin(4, pmax(1, round(age / 20 + rnorm(n, sd = 0.5))))], grades, ordered = TRUE),
    owner = runif(n) < age / 100,
    team = sample(c("red", "blue", "green"), n, TRUE),
    floor = sample(c(1L, 5L, 10L), n, TRUE),
    check.names = FALSE
  )
  signal <- age / 20 + 2 * (table$region %in% c("NA", "01")) + as.integer(table$grade) +
    table$owner + (table$team == "red") + (table$floor == 5)
  table$spend <- round(signal + rnorm(n), 3)
  table$plan <- cut(table$spend, c(-Inf, 5, 8, Inf), c("basic", "plus", "max"))
  for (column in 1:6) table[runif(n) < 0.2, column] <- NA
  table
}

rows <- people(300)
train <- rows[1:150, ]
inputs <- "~ age + `pay rate` + region + grade + owner + team + factor(floor)"
plan <- as.formula(paste("plan", inputs))
spend <- as.formula(paste("spend", inputs))
deep <- function(...) rpart.control(cp = 0.002, minsplit = 6, xval = 0, ...)

trees <- list(
  classes = rpart(plan, train, control = deep()),
  surrogates_only = rpart(plan, train, control = deep(usesurrogate = 1)),
  no_surrogates = rpart(plan, train, control = deep(usesurrogate = 0)),
  priors = rpart(plan, train, parms = list(prior = c(0.2, 0.2, 0.6)), control = deep()),
  weighted = rpart(plan, train, weights = rep(1:3, 50), control = deep()),
  pruned = prune(rpart(plan, train, control = deep()), cp = 0.05),
  stump = rpart(plan, train, cp = 1),
  anova = rpart(spend, train, control = deep())
)
# An .RData file may hold anything else beside the trees.
expected <- do.call(data.frame, lapply(trees, predict, newdata = rows))
poisson <- rpart(floor ~ age, train, method = "poisson")
helper <- function(x) x + 1
save(list = c(names(trees), "poisson", "rows", "expected", "helper"),
     envir = list2env(trees), file = "workspace.RData", compress = "xz")
saveRDS(trees$anova, "anova.rds", compress = "bzip2", version = 2)
saveRDS(lm(spend ~ age, train[1:10, ]), "linear.rds")

kinds <- data.frame(
  whole = c(1L, NA, 3L), flag = c(TRUE, NA, FALSE), text = c("NA", NA, "é"),
  level = factor(c("b", NA, "a")), day = as.Date(c("2020-01-02", NA, "1969-12-31"))
)
kinds$scaled <- scale(c(1, 2, 3))
saveRDS(list(first = kinds, second = kinds[3:2, ]), "frames.rds", compress = FALSE)

# A formula keeps the variables of the function that made it, and do.call() keeps its arguments.
in_a_function <- function(table) rpart(spend ~ age, table, maxdepth = 1, y = FALSE)
saveRDS(in_a_function(train), "closure.rds", compress = "xz")
saveRDS(do.call("rpart", list(spend ~ age, train, maxdepth = 1, y = FALSE)), "call.rds", compress = "xz")
