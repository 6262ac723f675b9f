"""A contextual bandit, LinUCB (Li and others, 2010), in one compiled function."""

import numba
import numpy as np

import fastgd


@numba.njit
def play(contexts: np.ndarray, rewards: np.ndarray, optimism: float) -> np.ndarray:
    """Each round pulls the arm with the highest upper bound, and learns from that arm's reward alone."""
    (rounds, arms), n = rewards.shape, contexts.shape[1]
    thetas, pulled = np.zeros((arms, n)), np.empty(rounds, np.int64)
    states = [fastgd.rls_state(theta, prior=1.0) for theta in thetas]
    bounds = np.empty(arms)
    for t, x in enumerate(contexts):
        for arm in range(arms):
            bounds[arm] = (
                fastgd.predict_row(x, thetas[arm]) + optimism * fastgd.rls_variance(x, states[arm]) ** 0.5
            )
        pulled[t] = best = bounds.argmax()
        fastgd.rls_step(x, rewards[t, best], thetas[best], states[best])
    return pulled


rng, rounds = np.random.default_rng(0), 20_000
contexts = np.column_stack([np.ones(rounds), rng.normal(size=(rounds, 7))])  # the ones stand for an intercept
means = contexts @ rng.normal(0, 0.3, (8, 20))
rewards = means + rng.normal(size=means.shape)
regrets = {}
for name, optimism in ("greedy", 0.0), ("LinUCB", 1.5):
    regrets[name] = (means.max(axis=1) - means[np.arange(rounds), play(contexts, rewards, optimism)]).mean()
    print(f"{name}: a mean regret of {regrets[name]:.3f}")
assert regrets["LinUCB"] < regrets["greedy"]
