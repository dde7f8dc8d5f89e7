"""Teaches a small BERT to attend as a trained one does. Needs `pip install transformers`.

python examples/distil_attention.py [MODEL NAME OR FOLDER]

The student has two narrow layers, which learn from the teacher's first and last. It needs as many
heads as the teacher, of any width. Neither model's attention weights are ever stored.
"""

import sys

import torch
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel

import absa.demo
from absa_kernels import captured, penalised

name = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
tokenizer, teacher = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
texts = [sentence.text for sentence in absa.read(absa.demo.REVIEWS)]
held_out, texts = texts[:16], texts[16:]

torch.manual_seed(0)
heads = teacher.config.num_attention_heads
sizes = {"hidden_size": 8 * heads, "intermediate_size": 16 * heads, "num_hidden_layers": 2}
student = BertModel(BertConfig(vocab_size=len(tokenizer), num_attention_heads=heads, **sizes))
optimiser = torch.optim.Adam(student.parameters(), lr=3e-3)


def divergence(texts):
    """KL(teacher ‖ student), as a mean over layers, heads and real tokens."""
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    with torch.no_grad(), captured(teacher) as targets:
        teacher(**batch)
    chosen = targets[0], targets[-1]
    with penalised(student, lambda name, index: chosen[index]) as terms:
        student(**batch)
    return torch.stack(terms).mean(0).sum() / (heads * batch["attention_mask"].sum())


@torch.no_grad()
def evaluate():
    student.eval()
    return divergence(held_out).item()


before = evaluate()
student.train()
for start in range(0, len(texts), 8):
    optimiser.zero_grad()
    divergence(texts[start : start + 8]).backward()
    optimiser.step()
after = evaluate()
print(f"On held-out reviews, KL(teacher ‖ student) fell from {before:.2f} to {after:.2f}")
