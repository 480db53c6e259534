"""torch.distributions, with its validation of arguments."""

from torch import distributions as D

from benchmarks.real import P, U, V, exact, real

FUNCTIONS = {
    "normal": real(lambda mean, scale, x: D.Normal(mean, scale).log_prob(x), 0.3, 1.2, -0.4),
    "laplace": real(lambda mean, scale, x: D.Laplace(mean, scale).log_prob(x), 0.3, 1.2, -0.4),
    "cauchy_cdf": real(lambda mean, scale, x: D.Cauchy(mean, scale).cdf(x), 0.3, 1.2, -0.4),
    "gamma": real(lambda shape, rate, x: D.Gamma(shape, rate).log_prob(x), 2.5, 1.2, 0.7),
    "beta_entropy": real(lambda a, b: D.Beta(a, b).entropy(), 2.5, 1.2),
    "student": real(lambda freedom, x: D.StudentT(freedom).log_prob(x), 3.5, 0.7),
    "weibull": real(lambda scale, shape, x: D.Weibull(scale, shape).log_prob(x), 1.2, 1.5, 0.7),
    "categorical_entropy": real(lambda z: D.Categorical(logits=z).entropy(), U),
    "categorical_kl": real(
        lambda a, b: D.kl_divergence(D.Categorical(logits=a), D.Categorical(logits=b)),
        U,
        V,
        exact=exact.categorical_kl,
    ),
    "bernoulli_kl": real(
        lambda p, q: D.kl_divergence(D.Bernoulli(p), D.Bernoulli(q)),
        0.3,
        0.6,
        exact=exact.bernoulli_kl,
    ),
    "dirichlet_entropy": real(lambda a: D.Dirichlet(a).entropy(), P),
    "normal_kl": real(
        lambda m, s, t: D.kl_divergence(D.Normal(m, s), D.Normal(0 * m, t)), 0.3, 1.2, 0.7
    ),
}
