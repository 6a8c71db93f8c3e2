"""What `infini bench` counts and prints. No test judges a speed."""

import json
import re

import pytest
from infini import _limits, rt
from infini._cli.selftest_configs import CONFIGS
from infini.llm import Model, _random_checkpoint
from infini.llm._bench import decode_bytes, prefill_operations
from support.checkpoints import SMALL

SIZES = ("--prompt-tokens=20", "--new-tokens=5")
LAYERS = SMALL["num_hidden_layers"]


@pytest.fixture(autouse=True)
def small_buffer(monkeypatch):
    monkeypatch.setattr(_limits, "_BUFFER_BYTES", 1 << 24)
    yield
    _limits._buffer.cache_clear()
    _limits.read_bandwidth.cache_clear()


def test_without_a_model_it_measures_random_weights(run, monkeypatch):
    monkeypatch.setattr(_random_checkpoint, "LLAMA_1B", CONFIGS["attention and MLP"])
    status, out, err = run("bench", *SIZES, "--json")
    assert (status, err) == (0, "")
    report = json.loads(out)
    assert report["model"].startswith("random weights")
    assert report["decode"]["tokens_per_second"] > 0


def test_json_relates_the_rates_to_the_limits(run, checkpoint, device):
    flags = ("--device", device, "--dtype=float16", "--profile", "--json")
    status, out, err = run("bench", "--model", checkpoint, *SIZES, *flags)
    assert (status, err) == (0, "")
    report, model = json.loads(out), Model.load(checkpoint, device, dtype="float16")
    assert (report["kv_dtype"], report["quantize"], report["tp"]) == ("float16", None, 1)
    amounts = prefill_operations(model, 20), decode_bytes(model, 20, 5)
    for name, tokens, amount in zip(("prefill", "decode"), (20, 5), amounts, strict=True):
        phase = report[name]
        assert phase["rate"] * 1e9 == pytest.approx(amount * phase["tokens_per_second"] / tokens)
        assert phase["share"] == pytest.approx(phase["rate"] / phase["limit"])
        seconds = [entry["seconds"] for entry in phase["profile"]]
        assert seconds == sorted(seconds, reverse=True)
    attention = [e["calls"] for e in report["decode"]["profile"] if "Att" in e["operator"]]
    assert attention == [5 * LAYERS]


def test_operators_are_listed_only_when_asked_for(run, checkpoint):
    arguments = ("bench", "--model", checkpoint, "--tp=2", *SIZES)
    assert re.fullmatch(
        r"model: .*tp: 2.*\n"
        r"prefill: 20 tokens, .* GFLOP/s is \d+% of the FMA peak, .*\n"
        r"decode: 5 tokens, .* GB/s is \d+% of the read bandwidth, .*\n",
        run(*arguments)[1],
    )
    assert re.search(r"\n  AllReduce +\d+ calls .* ms .*%\n", run(*arguments, "--profile")[1])


def test_the_work_is_counted_from_the_shapes(checkpoint):
    model = Model.load(checkpoint, kv_dtype="bfloat16")
    width = SMALL["hidden_size"]
    queries = SMALL["head_dim"] * SMALL["num_attention_heads"]
    keys = SMALL["head_dim"] * SMALL["num_key_value_heads"]
    mlp = 3 * width * SMALL["intermediate_size"]
    products = SMALL["vocab_size"] * width
    for layer in range(LAYERS):
        for position in range(7):
            if layer < LAYERS - 1 or position == 6:
                products += 2 * width * (queries + keys) + mlp + 2 * queries * (position + 1)
            else:
                products += 2 * width * keys
    assert prefill_operations(model, 7) == 2 * products
    cache = (8 + 9) * LAYERS * 2 * keys * 2
    assert decode_bytes(model, 7, 2) == 2 * model._runner.bytes_per_token + cache


def test_a_devices_limits_count_whole_calls(monkeypatch):
    monkeypatch.setattr(_limits, "_DEVICE_SECONDS", 0)
    cpu = rt.Device("cpu")
    assert _limits.device_copy_bandwidth(cpu, "bfloat16").run() == 2 * 128**2 * 2
    assert _limits.device_product_rate(cpu, "float32").run() == 2 * 128**3


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--prompt-tokens=0", "--prompt-tokens must be"),
        ("--new-tokens=-1", "--new-tokens must be"),
        (f"--prompt-tokens={10**12}", "must fit in the model's context of 1000000"),
        ("--quantize=int3", "quantize must be int8 or int4"),
    ],
)
def test_a_mistake_gets_one_line(run, checkpoint, flag, cause):
    status, out, err = run("bench", "--model", checkpoint, flag)
    assert (status, out) == (1, "")
    assert re.fullmatch(f"infini: error: .*{cause}.*\n", err)
