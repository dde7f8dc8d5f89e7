"""Tiny random encoders, and the models on them that several test files share."""

import string

import torch

import absa
from tests.absa import toy

SPECIAL = {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]", "mask": "[MASK]"}
WORDS = [*toy.OPINIONS, *toy.FILLERS, "but", "bland", "friendly", "rude", "cozy", "noisy"]
LIMIT = 24  # subwords
_RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}
_OWN_SIZES = {
    "deberta": _RELATIVE,
    "deberta-v2": _RELATIVE | {"position_buckets": 8, "share_att_key": True},
    "longformer": {"attention_window": 4},
    "squeezebert": {"embedding_size": 32},
}


def save_encoder(folder, kind="bert", spaces=True):
    """Other words, such as "tasty", fall into letters. Without `spaces`, subwords cross words."""
    import tokenizers
    import transformers

    if spaces:
        letters = [start + c for c in string.ascii_lowercase for start in ("", "##")]
        subwords = [*SPECIAL.values(), *WORDS, *letters]
        model = tokenizers.models.WordPiece({subword: id for id, subword in enumerate(subwords)})
    else:
        subwords = [*SPECIAL.values(), "很好", "很差", "菜很", *"菜汤人很好差但是"]
        model = tokenizers.models.Unigram([(subword, -1.0) for subword in subwords], unk_id=1)
    splitter = tokenizers.Tokenizer(model)
    splitter.normalizer = tokenizers.normalizers.BertNormalizer(handle_chinese_chars=False)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    splitter.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    splitter.enable_truncation(8)  # as many a published tokenizer has it
    named = {f"{role}_token": subword for role, subword in SPECIAL.items()}
    transformers.PreTrainedTokenizerFast(tokenizer_object=splitter, **named).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"hidden_dim" if kind == "distilbert" else "intermediate_size": 32}
    sizes |= {"vocab_size": len(subwords), "max_position_embeddings": LIMIT + 2, "pad_token_id": 0}
    sizes |= _OWN_SIZES.get(kind, {})
    config = transformers.AutoConfig.for_model(kind, **sizes, initializer_range=0.1)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def reviews(count, seed=0):
    """The toy task, with sentences that have no aspect."""
    return [*toy.sentences(count, seed), *map(absa.Sentence, ("so very today", "always", "really"))]


def train(model, encoder, count=32, **changes):
    quick = {"epochs": 2, "encoder_rate": 0.003, "learning_rate": 0.01, "mixed_precision": False}
    return absa.train(model, reviews(count), encoder=encoder, **(quick | changes))


def save_judge(encoder, folder):
    """A sentiment classifier on a saved encoder."""
    import transformers

    labels = {"id2label": {0: "NEGATIVE", 1: "POSITIVE"}}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder, **labels)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(folder)
    return str(folder)
