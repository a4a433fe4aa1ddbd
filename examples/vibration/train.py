"""Train an autoencoder on a healthy machine, and write vibration.onnx. Needs PyTorch."""

from pathlib import Path

import torch
from machine import vibration

WINDOW, ROUNDS = 32, 3000


class Score(torch.nn.Module):
    """How badly a window can be rebuilt from eight numbers: the mean squared error."""

    def __init__(self):
        super().__init__()
        self.encode, self.decode = torch.nn.Linear(WINDOW, 8), torch.nn.Linear(8, WINDOW)

    def forward(self, window):
        again = self.decode(torch.nn.functional.gelu(self.encode(window)))
        return (again - window).square().mean(dim=1, keepdim=True)


torch.manual_seed(0)
windows = torch.tensor(vibration(50_000, seed=100), dtype=torch.float32).unfold(0, WINDOW, 1)
model = Score()
optimizer = torch.optim.Adam(model.parameters(), 0.01)
rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ROUNDS)
for _ in range(ROUNDS):
    loss = model(windows[torch.randint(len(windows), (128,))]).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    rates.step()
print(f"A healthy window scores about {loss.item():.4f}")

path = Path(__file__).with_name("vibration.onnx")
torch.onnx.export(model.eval(), (windows[:1],), path, output_names=["score"], dynamo=False)
