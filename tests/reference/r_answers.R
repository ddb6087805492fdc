# From the project's root: Rscript tests/reference/r_answers.R
suppressMessages({library(sandwich); library(car); library(quadprog); library(jsonlite)})
states <- read.csv("constrained_ols/datasets/states.csv")
full <- log(gsp) ~ log(pcap) + log(pc) + log(emp) + unemp
# Constant returns, with the coefficient of log(emp) substituted out.
reduced <- log(gsp / emp) ~ log(pcap / emp) + log(pc / emp) + unemp
basis <- rbind(c(1, 0, 0, 0), c(0, 1, 0, 0), c(0, 0, 1, 0), c(0, -1, -1, 0), c(0, 0, 0, 1))
covariances <- list(
  nonrobust = vcov,
  HC0 = function(m) vcovHC(m, "HC0"), HC1 = function(m) vcovHC(m, "HC1"),
  HC2 = function(m) vcovHC(m, "HC2"), HC3 = function(m) vcovHC(m, "HC3"),
  cluster = function(m) vcovCL(m, states["state"], type = "HC1"),
  two_way = function(m) vcovCL(m, states[c("state", "year")], type = "HC1"),
  two_way_with_cells = function(m) vcovCL(m, states[c("region", "year")], type = "HC1"),
  HAC = function(m) NeweyWest(m, lag = 5, prewhite = FALSE, adjust = FALSE)
)
answers <- list()
for (weighted in c(FALSE, TRUE)) {
  states$w <- if (weighted) states$emp else 1
  free <- lm(full, states, weights = w)
  fit <- lm(reduced, states, weights = w)
  rows <- c(1, 100, 816)
  answers[[if (weighted) "weighted" else "plain"]] <- list(
    params = c(basis %*% coef(fit)) + c(0, 0, 0, 1, 0),
    llf = c(logLik(fit)), ssr = deviance(fit),
    hat = unname(hatvalues(fit)[rows]), student = unname(rstudent(fit)[rows]),
    cooks = unname(cooks.distance(fit)[rows]), dffits = unname(dffits(fit)[rows]),
    dfbetas = unname(dfbetas(fit)[rows, 2]), cov_ratio = unname(covratio(fit)[rows]),
    covariances = lapply(covariances, function(estimate) list(
      bse = sqrt(diag(basis %*% estimate(fit) %*% t(basis))),
      statistic = linearHypothesis(free, c(0, 1, 1, 1, 0), 1, vcov. = estimate(free))$F[2]
    ))
  )
}
X <- model.matrix(full, states)
A <- cbind(c(0, 1, 1, 1, 0), c(0, 1, -1, 0, 0), c(0, 0, 0, 0, 1), c(0, 0, 0, -1, 0))
answers$quadprog <- solve.QP(crossprod(X), crossprod(X, log(states$gsp)), A, c(1, 0, 0, -0.6), meq = 1)$solution
write_json(answers, "tests/reference/r_answers.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
