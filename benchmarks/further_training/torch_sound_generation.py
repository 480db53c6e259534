"""A small GPT-2 that samples with a cache and a top-k mask between its steps."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(vocab_size=40, n_embd=16, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
for _ in range(4):
    prompt = torch.randint(1, 40, (2, 3))
    text = model.eval().generate(prompt, max_new_tokens=5, do_sample=True, top_k=5, pad_token_id=0)
    loss = model.train()(text, labels=text).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
