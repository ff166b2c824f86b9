"""Real architectures with a few thousand random weights, saved as a user's model would be."""

import tokenizers
import torch
import transformers as tf

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% else %}MEDIA{% endif %}{% endfor %}{% endif %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SPECIAL = [
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>", "<end_of_utterance>"),
    *("<image>", "<video>", "<global-img>", "<fake_token_around_image>"),
    *("<|AUDIO|>", "<|audio_bos|>", "<|audio_eos|>"),
    *("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"),
]
CORPUS = [
    "{'emotion': 'weak negative'} {'emotion': 'weak positive'} {'emotion': 'neutral'}",
    '{"1": 1, "2": 2, "3": 3, "4": 4, "5": 5}',
    "1: 1\n2: 2\n3: 3",
    "system user assistant You rate how you feel. The person in the video says: what a day this is",
]


def tokenizer(template=CHATML, pieces=None, names=None):
    """Byte-level BPE, unless `pieces` names another way to split words. `names` are a processor's for tokens."""
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = pieces or tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=360,
        special_tokens=SPECIAL,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator(CORPUS, trainer)
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=template,
        extra_special_tokens=names or {},
    )


def text_config(**changes):
    return {
        "vocab_size": 360,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        # Large weights make a reply depend on every token of the prompt and on its position.
        "initializer_range": 0.3,
        "tie_word_embeddings": False,
        "bos_token_id": None,
        "pad_token_id": 0,
        "eos_token_id": SPECIAL.index("<|im_end|>"),
    } | changes


def save(folder, auto_class, config, processor, fill=None):
    """The weights whose names end in `fill` are made random."""
    torch.manual_seed(0)
    model = auto_class.from_config(config)
    for name, weights in model.named_parameters():
        if fill and name.endswith(fill):
            torch.nn.init.normal_(weights)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def text_model(folder, model_type="llama", template=CHATML, **changes):
    config = tf.AutoConfig.for_model(model_type, **text_config(**changes))
    return save(folder, tf.AutoModelForCausalLM, config, tokenizer(template))


def smolvlm(folder):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = tf.SmolVLMConfig(
        text_config=text_config(model_type="llama"),
        vision_config=vision | {"image_size": 64, "patch_size": 8, "initializer_range": 0.3},
        scale_factor=2,
        image_token_id=SPECIAL.index("<image>"),
        pad_token_id=0,
    )
    processor = tf.SmolVLMProcessor(
        tf.SmolVLMImageProcessor(max_image_size={"longest_edge": 64}),
        tokenizer(),
        tf.SmolVLMVideoProcessor(max_image_size={"longest_edge": 64}),
        image_seq_len=16,
        chat_template=CHATML,
    )
    return save(folder, tf.AutoModelForMultimodalLM, config, processor)


def qwen2_vl(folder):
    """A video model whose positions have three parts."""
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 1, 1]}
    config = tf.Qwen2VLConfig(
        text_config=text_config(rope_parameters=rope),
        vision_config={
            "depth": 1,
            "embed_dim": 16,
            "hidden_size": 32,
            "num_heads": 2,
            "initializer_range": 0.3,
        },
        image_token_id=SPECIAL.index("<|image_pad|>"),
        video_token_id=SPECIAL.index("<|video_pad|>"),
        vision_start_token_id=SPECIAL.index("<|vision_start|>"),
        vision_end_token_id=SPECIAL.index("<|vision_end|>"),
    )
    processor = tf.Qwen2VLProcessor(
        tf.Qwen2VLImageProcessor(),
        tokenizer(),
        tf.Qwen2VLVideoProcessor(size={"shortest_edge": 28 * 28, "longest_edge": 224 * 224}),
        chat_template=CHATML.replace("MEDIA", "<|vision_start|><|video_pad|><|vision_end|>"),
    )
    return save(folder, tf.AutoModelForMultimodalLM, config, processor)


def llava(folder):
    """A model that takes pictures but no video."""
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = tf.LlavaConfig(
        text_config=text_config(model_type="llama"),
        vision_config=vision | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 8},
        image_token_index=SPECIAL.index("<image>"),
    )
    processor = tf.LlavaProcessor(
        tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32),
        tokenizer(),
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=CHATML.replace("MEDIA", "<image>"),
    )
    return save(folder, tf.AutoModelForMultimodalLM, config, processor)


def qwen2_audio(folder):
    """An audio model that hears two seconds at most."""
    audio = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
    config = tf.Qwen2AudioConfig(
        text_config=text_config(model_type="qwen2"),
        audio_config=audio | {"num_mel_bins": 32, "max_source_positions": 100, "initializer_range": 0.3},
        audio_token_index=SPECIAL.index("<|AUDIO|>"),
    )
    processor = tf.Qwen2AudioProcessor(
        tf.WhisperFeatureExtractor(feature_size=32, chunk_length=2), tokenizer()
    )
    return save(folder, tf.AutoModelForMultimodalLM, config, processor)
