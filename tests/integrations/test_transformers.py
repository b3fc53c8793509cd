"""Transformers' own models, built small from a config."""

import copy
import inspect

import pytest

from tests.integrations.pytorch import assert_agree, ops, torch

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.usefixtures("fresh_compiler")

CACHE = "cache" if "cache" in inspect.signature(transformers.LlamaModel.forward).parameters else "past_key_values"
TOKENS = {"vocab_size": 96, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None, "initializer_range": 0.2}


def llama():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=2, **sizes, **TOKENS)).eval()


def gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, **TOKENS)).eval()


def with_tunery(model, options):
    fast = copy.deepcopy(model)
    fast.forward = torch.compile(fast.forward, backend="tunery", dynamic=True, options=options)
    return fast


@pytest.mark.parametrize("build", [llama, gpt2])
def test_sampling_from_a_batch_padded_on_the_left(build, untuned, ran):
    model = build()
    ids = torch.randint(2, 96, (3, 7))
    ids[0, :4] = ids[1, :1] = 0
    settings = {"do_sample": True, "max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
    results = []
    for each in (with_tunery(model, untuned), model):
        torch.manual_seed(1)
        results.append(each.generate(ids, attention_mask=(ids != 0).long(), **settings))
    assert torch.equal(results[0].sequences, results[1].sequences)
    assert_agree(results[0].logits, results[1].logits)
    # The whole stack is one native call for each token.
    assert ops(ran[-1:]).count("attention") == model.config.num_hidden_layers
    assert ops(ran[-1:]).startswith("lnorm") and ran[-1][-1].out_channels == 96


def test_a_cache_grows_in_place_and_a_second_continuation_leaves_the_first_alone(untuned):
    model = llama()
    fast = with_tunery(model, untuned)

    def continued(model, cache, tokens):
        """From a cache of its own that holds the very same tensors."""
        cache = copy.copy(cache)
        cache.layers = list(map(copy.copy, cache.layers))
        return [model(torch.tensor([[token]]), **{CACHE: cache}).logits for token in tokens], cache

    def branches(model):
        prefix = model(torch.arange(2, 7)[None])[CACHE]
        first, longer = continued(model, prefix, [10, 11])
        second, other = continued(model, prefix, [20])
        third, longest = continued(model, longer, range(75))
        addresses = [cache.layers[0].keys.data_ptr() for cache in (prefix, longer, other, longest)]
        return first + second + third, [addresses.index(address) for address in addresses]

    (actual, sharing), (expected, _) = branches(fast), branches(model)
    assert_agree(actual, expected)
    assert sharing == [0, 0, 2, 3]
