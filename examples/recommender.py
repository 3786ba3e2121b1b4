"""Learn from ratings with text ids, and recommend items to users whom the model has not seen.

    python recommender.py ratings.csv

The file's first three columns are a user, an item and a rating.
"""

import argparse

import torch

import spmap

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("ratings", help="CSV or Parquet")
parser.add_argument("--history", type=int, default=64, help="each user's best-rated items")
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--users", type=int, default=3, help="to print recommendations for")
args = parser.parse_args()

spmap.convert(args.ratings, "ratings.spmap", ids=True, dtype="float32", pack=True, force=True)
ratings = spmap.open("ratings.spmap")
items = ratings["x"].column_names
# A sample is a user, so no user is in both parts.
train, test = ratings.assign(liked=ratings["x"].top_k(args.history)).split([0.8, 0.2], seed=0)

torch.manual_seed(0)
vectors = torch.nn.Embedding(len(items), 32)
scores = torch.nn.Linear(32, len(items))
optimizer = torch.optim.Adam([*vectors.parameters(), *scores.parameters()], lr=0.01)


def present(liked: spmap.PaddedBatch) -> torch.Tensor:
    """Index 0 is an item too, so only the lengths tell the padding."""
    return torch.arange(args.history) < liked.lengths[:, None]


def predict(liked: spmap.PaddedBatch, shown: torch.Tensor) -> torch.Tensor:
    weights = shown / shown.sum(1, keepdim=True).clamp(min=1)
    return scores((vectors(liked.indices) * weights[..., None]).sum(1))


def hide_half(liked: spmap.PaddedBatch) -> tuple[torch.Tensor, torch.Tensor]:
    """The items that the model is shown, and those that it must guess."""
    is_shown = torch.rand(liked.indices.shape) < 0.5
    return present(liked) & is_shown, present(liked) & ~is_shown


batches = train.to_torch(64, "liked", shuffle=True, pad={"liked": args.history})
for _ in range(args.epochs):
    for liked in batches:
        shown, hidden = hide_half(liked)
        chances = predict(liked, shown).log_softmax(1).gather(1, liked.indices.long())
        optimizer.zero_grad()
        (-chances[hidden].sum() / len(chances)).backward()
        optimizer.step()

torch.set_grad_enabled(False)
hits = 0
for liked in test.to_torch(256, "liked", pad={"liked": args.history}):
    shown, hidden = hide_half(liked)
    columns = liked.indices.long()
    best = predict(liked, shown).scatter_add(1, columns, -1e9 * shown).topk(10).indices
    hits += int(((best[:, :, None] == columns[:, None]) & hidden[:, None]).sum())
precision = hits / (10 * len(test))
print(f"{precision:.1%} of the top 10 are hidden favourites, for {len(test):,} new users")

users = test.subset(range(min(args.users, len(test))))
recommended = {}
for batch in users.to_torch(256, layout={"x": "dense"}, pad={"liked": args.history}):
    unrated = predict(batch["liked"], present(batch["liked"])).masked_fill(batch["x"] != 0, -1e9)
    for user, best in zip(batch["sample_name"], unrated.topk(5).indices, strict=True):
        recommended[user] = [items[column] for column in best]
        print(f"{user}: {'; '.join(recommended[user])}")
