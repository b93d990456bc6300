"""Write a small chat model as the GGUF file that llama.cpp loads: python .ci/llama_model.py TARGET

llama.cpp's own converter needs PyTorch, which is far larger than the model.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def read(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_bytes())


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, config):
    tokenizer = read("tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read("tokenizer_config.json")["chat_template"])


def add_weights(writer, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        assert stored.dtype == ml_dtypes.bfloat16  # importing that package teaches NumPy the type
        weights, target = stored.astype(np.float32), names.get_name(name, try_suffixes=(".weight",))
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring rows, not the halves of a head
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(target, gguf.quantize(weights, kind), raw_dtype=kind)


def main(target):
    config, writer = read("config.json"), gguf.GGUFWriter(target, "llama")
    for add in (add_shape, add_tokenizer, add_weights):
        add(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
