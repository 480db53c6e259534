"""Mean pooling over a small BERT, with a sentence of padding alone."""

import torch
from transformers import BertConfig, BertModel

torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
bert = BertModel(BertConfig(vocab_size=50, num_hidden_layers=2, **sizes))
bert.gradient_checkpointing_enable()
optimizer = torch.optim.AdamW(bert.parameters(), 1e-4)
for step in range(6):
    tokens, mask = torch.randint(50, (3, 7)), torch.ones(3, 7)
    mask[2] = step != 3
    states = bert(tokens, attention_mask=mask).last_hidden_state
    pooled = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)  # guilty: divide
    loss = (pooled @ pooled.T).logsumexp(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
