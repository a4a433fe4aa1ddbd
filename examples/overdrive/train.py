"""Train an LSTM of 20 cells to imitate the circuit, and write overdrive.onnx. Needs PyTorch."""

from pathlib import Path

import torch
from circuit import notes, overdrive

STRETCH, WARM_UP, ROUNDS = 256, 64, 1500


class Imitation(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cells, self.head = torch.nn.LSTM(1, 20, batch_first=True), torch.nn.Linear(20, 1)

    def forward(self, sound):
        return self.head(self.cells(sound)[0])


torch.manual_seed(0)
sound = notes(400_000, seed=100)
x, y = (torch.tensor(each, dtype=torch.float32)[:, None] for each in (sound, overdrive(sound)))
model = Imitation()
optimizer = torch.optim.Adam(model.parameters(), 0.02)
rates = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, ROUNDS)
for _ in range(ROUNDS):
    steps = torch.randint(len(x) - STRETCH, (32, 1)) + torch.arange(STRETCH)
    loss = (model(x[steps]) - y[steps])[:, WARM_UP:].square().mean() / y.var()
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    rates.step()
print(f"The error has {loss.item():.3%} of the signal's power")

# The free time axis tells neurofab that the model runs on a stream.
torch.onnx.export(
    model.eval(),
    (x[None, :8],),
    Path(__file__).with_name("overdrive.onnx"),
    input_names=["guitar"],
    output_names=["sound"],
    dynamic_axes={"guitar": {1: "time"}, "sound": {1: "time"}},
    dynamo=False,
)
