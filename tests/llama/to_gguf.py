#!/usr/bin/env python3
"""Fetches SmolLM2-135M-Instruct and writes it in the form that llama.cpp reads. Usage: to_gguf.py OUTPUT"""

import json
import os
import sys
import urllib.request

import gguf
import numpy as np

HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
MODEL = f"{HUB}/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/12fd25f77366fa6b3b4b768ec3050bf629380bac"


def fetch(name):
    with urllib.request.urlopen(f"{MODEL}/{name}", timeout=300) as reply:
        return reply.read()


def tensors(file):
    """The tensors of a safetensors file, all of which are bfloat16."""
    start = 8 + int.from_bytes(file[:8], "little")
    for name, entry in json.loads(file[8:start]).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", entry
            first, end = entry["data_offsets"]
            halves = np.frombuffer(file, "<u2", (end - first) // 2, start + first)
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


config, tokenizer = json.loads(fetch("config.json")), json.loads(fetch("tokenizer.json"))
draft = sys.argv[1] + ".part"
out = gguf.GGUFWriter(draft, "llama")
out.add_block_count(config["num_hidden_layers"])
out.add_context_length(config["max_position_embeddings"])
out.add_embedding_length(config["hidden_size"])
out.add_feed_forward_length(config["intermediate_size"])
out.add_head_count(config["num_attention_heads"])
out.add_head_count_kv(config["num_key_value_heads"])
out.add_layer_norm_rms_eps(config["rms_norm_eps"])
out.add_rope_freq_base(config["rope_theta"])

vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
tokens = sorted(vocabulary, key=vocabulary.get)
out.add_tokenizer_model("gpt2")
out.add_tokenizer_pre("smollm")
out.add_token_list(tokens)
out.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
out.add_bos_token_id(config["bos_token_id"])
out.add_eos_token_id(config["eos_token_id"])
out.add_add_bos_token(False)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
head_size = config["hidden_size"] // config["num_attention_heads"]
for name, tensor in tensors(fetch("model.safetensors")):
    if "q_proj" in name or "k_proj" in name:
        # llama.cpp rotates neighbouring rows together, where these weights pair a head's two halves.
        tensor = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    out.add_tensor(names.get_name(name, [".weight"]), tensor.astype("<f2" if tensor.ndim == 2 else "<f4"))
out.write_header_to_file()
out.write_kv_data_to_file()
out.write_tensors_to_file()
out.close()
os.replace(draft, sys.argv[1])
