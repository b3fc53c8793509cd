"""llama.cpp as a peer of language.py: it writes a Llama from Transformers as GGUF, and runs that file."""

import ctypes
import time
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

TYPES = {"int8": "Q8_0", "int4": "Q4_0"}
_SILENT = llama_cpp.llama_log_callback(lambda *_: None)
llama_cpp.llama_log_set(_SILENT, None)


def write_files(model: Any, folder: Path) -> None:
    """llama.cpp quantizes them itself, so each has its usual mix of types."""
    config, source = model.config, folder / "f32.gguf"
    writer = gguf.GGUFWriter(source, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        array = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # it rotates neighbours, and Transformers halves
            array = array.reshape(-1, 2, config.head_dim // 2, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for kind in TYPES.values():
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if llama_cpp.llama_model_quantize(bytes(source), bytes(folder / f"{kind}.gguf"), ctypes.byref(settings)):
            raise SystemExit(f"llama.cpp could not quantize {source}")
    source.unlink()


class LlamaCpp:
    def __init__(self, folder: Path, weights: str, threads: int, flash_attention: bool) -> None:
        path = folder / f"{TYPES[weights]}.gguf"
        llama_cpp.llama_backend_init()
        model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx, settings.n_threads, settings.n_threads_batch = 1024, threads, threads
        settings.flash_attn_type = int(flash_attention)
        self._context = llama_cpp.llama_init_from_model(model, settings)
        self._vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._batch = llama_cpp.llama_batch_init(settings.n_ctx, 0, 1)
        sizes = {tensor.name: int(tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors}
        self._bytes = sum(sizes.values()) - ("output.weight" in sizes) * sizes["token_embd.weight"]

    def weights_bytes(self) -> int:
        return self._bytes

    def logits(self, prompt: list[int]) -> Any:
        return self._decode(prompt, 0, len(prompt)).copy()

    def generate(self, prompt: list[int], count: int) -> tuple[list[int], list[float]]:
        tokens, times, fresh, position = [], [time.perf_counter()], prompt, 0
        for _ in range(count):
            tokens.append(int(self._decode(fresh, position, 1).argmax()))
            times.append(time.perf_counter())
            fresh, position = tokens[-1:], position + len(fresh)
        return tokens, times

    def _decode(self, tokens: list[int], position: int, outputs: int) -> Any:
        """The logits of the last `outputs` tokens."""
        if position == 0:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)
        batch = self._batch
        batch.n_tokens = len(tokens)
        for index, token in enumerate(tokens):
            batch.token[index], batch.pos[index], batch.n_seq_id[index] = token, position + index, 1
            batch.seq_id[index][0], batch.logits[index] = 0, index >= len(tokens) - outputs
        if llama_cpp.llama_decode(self._context, batch):
            raise SystemExit("llama.cpp could not decode")
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), (outputs, self._vocabulary))
