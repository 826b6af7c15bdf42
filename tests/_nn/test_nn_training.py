import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats
from scipy.sparse import csr_array

from mubench._nn.batches import SparseRows
from mubench._nn.compiling import _executable, compiled
from mubench._nn.layers import hidden, init_hidden, init_linear, linear, reverse_gradient
from mubench._nn.noise import Noise, NoiseTable
from mubench._nn.training import Trainer, join_histories


def regression(params, data, step):
    x, y = data
    (rows,) = step.rows
    return {"error": ((linear(params, x[rows])[:, 0] - y[rows]) ** 2).mean()}


def test_equal_closures_are_compiled_once_and_others_apart():
    def adder(name, constant):
        return compiled(lambda x: {name: x + constant})

    x, constant = np.ones(5000, np.float32), np.arange(5000, dtype=np.float32)
    other = np.where(constant == 2500, 0, constant)
    adder("sum", constant)(x)
    before = _executable.cache_info().misses
    np.testing.assert_array_equal(adder("sum", constant.copy())(2 * x)["sum"], constant + 2)
    assert _executable.cache_info().misses == before
    np.testing.assert_array_equal(adder("sum", other)(x)["sum"], other + 1)
    assert list(adder("total", constant)(x)) == ["total"]
    for own in constant, other:
        np.testing.assert_array_equal(compiled(lambda x, own=own: jax.jit(lambda y: y + own)(x))(x), own + 1)
    assert [compiled(pick)(x, 2 * x)[0] for pick in (lambda a, b: -a, lambda a, b: -b)] == [-1, -2]


def test_sparse_rows_equal_dense_ones():
    dense = np.random.default_rng(0).poisson(0.4, (9, 6)).astype(np.float32)
    dense[3], dense[8], dense[5] = 0, 0, 2
    rows = np.array([8, 3, 5, 0, 0, 7])
    found = jax.jit(lambda matrix, rows: matrix[rows])(SparseRows.of(csr_array(dense)), rows)
    np.testing.assert_array_equal(found, dense[rows])


def test_sampled_entries_sum_to_the_row_on_average():
    dense = np.array([[1, 0, 5, 2, 9], [0, 0, 0, 0, 0], [0, 3, 0, 0, 0]], np.float32)
    rows, offsets = np.repeat([0, 1, 2], 100), np.tile((np.arange(100) + 0.5) / 100, 3)
    columns, values = jax.jit(SparseRows.sample, static_argnums=2)(SparseRows.of(csr_array(dense)), rows, 3, offsets)
    found = np.zeros_like(dense)
    np.add.at(found, (rows[:, None], np.asarray(columns)), np.asarray(values) / 100)
    np.testing.assert_allclose(found, dense, rtol=0.02)


def test_noise_has_the_stated_distributions_and_never_repeats():
    table = NoiseTable.draw(np.random.default_rng(0))

    @jax.jit
    def draw(table, seed):
        noise = Noise(table, seed)
        ones = jnp.ones(5000)
        return noise.normal((5000,)), noise.normal((5000,)), noise.dropout(ones, 0.2), noise.uniform((3, 2**19))

    first, second, dropped, large = jax.device_get(draw(table, np.uint32(1)))
    assert stats.kstest(first, "norm").pvalue > 0.01
    assert stats.kstest(large[2, :5000], "uniform").pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert abs(np.corrcoef(first, draw(table, np.uint32(2))[0])[0, 1]) < 0.05
    assert (dropped == 0).mean() == pytest.approx(0.2, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.03)


def test_hidden_layer_is_a_z_score_then_a_leaky_relu():
    rng = np.random.default_rng(0)
    layers, x = init_hidden(rng, [4, 3]), rng.normal(size=(20, 4)).astype(np.float32)
    z = stats.zscore(x @ layers[0]["weight"])
    np.testing.assert_allclose(jax.jit(hidden)(layers, x), np.where(z > 0, z, 0.2 * z), atol=1e-3)


def test_reversed_gradient_keeps_the_value():
    assert jax.value_and_grad(lambda x: reverse_gradient(x, 0.5) ** 2)(3.0) == (9, -3)


def test_training_finds_least_squares_and_repeats():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 3)).astype(np.float32)
    y = (x @ [1, -2, 0.5] + rng.normal(0, 0.1, 100)).astype(np.float32)
    trainer, start = Trainer("test", regression, optax.adam(0.1), batch_size=32, cooldown=0.5), init_linear(rng, 3, 1)
    data, epochs = (SparseRows.of(csr_array(x)), y), trainer.epochs_for([100], 400)
    first, again, other = (trainer.fit(start, data, [100], epochs, np.random.default_rng(seed)) for seed in (1, 1, 2))
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(100)]), y)[0]
    np.testing.assert_allclose(first.params["weight"][:, 0], expected[:3], atol=0.01)
    assert first.history["epoch"].tolist() == list(range(1, 101))
    assert first.history.equals(again.history)
    assert not first.history.equals(other.history)
    joined = join_histories(one=first.history, two=other.history)
    assert joined.iloc[100][["epoch", "phase"]].tolist() == [101, "two"]


def test_early_stopping_returns_to_the_best_epoch():
    def drifting(params, data, step):  # training heads for 10, while held-out cells are best served at 3
        return {"error": -params if step.noise.training else (params - 3) ** 2}

    trainer = Trainer("test", drifting, optax.sgd(1.0), held_out=0.2, patience=2)
    fit = trainer.fit(np.float32(0), None, [50], 10, np.random.default_rng(0))
    assert fit.params == 3
    assert fit.history["held_out"].tolist() == [4, 1, 0, 1, 4]


def test_held_out_cells_are_never_trained_on():
    def visits(params, data, step):
        return {"visits": -params[step.rows[0]].sum()}

    trainer = Trainer("test", visits, optax.sgd(1.0), batch_size=10, held_out=0.2, split_seed=5)
    fit = trainer.fit(np.zeros(50, np.float32), None, [50], 3, np.random.default_rng(0))
    fit = trainer.fit(fit.params, None, [50], 1, np.random.default_rng(1))
    assert sorted(fit.params) == [0] * 10 + [4] * 40
    assert not fit.history["held_out"].any()


def test_a_loss_that_stops_being_finite_is_an_error():
    trainer = Trainer("test", lambda params, data, step: {"root": jnp.sqrt(params)}, optax.sgd(10.0))
    with pytest.raises(ValueError, match=r"epoch 2: the loss is no longer finite \(terms: \['root'\]\)"):
        trainer.fit(np.float32(1), None, [5], 3, np.random.default_rng(0))
    with pytest.raises(ValueError, match="at least one epoch"):
        trainer.fit(np.float32(1), None, [5], 0, np.random.default_rng(0))
