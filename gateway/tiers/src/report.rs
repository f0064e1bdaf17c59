//! What each tier and bucket holds, and what that costs.

use nunatak_store::{Amount, Result, Tier, Usage};
use serde_json::{Map, Value, json};

use crate::Tiers;
use crate::counters::Ledger;

fn gigabytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1_u32 << 30)
}

fn describe_bucket(name: &str, amounts: &[Amount; Tier::COUNT]) -> Value {
    let mut tiers = Map::new();
    for (tier, amount) in Tier::ALL.into_iter().zip(amounts) {
        if *amount != Amount::default() {
            tiers.insert(tier.name().into(), json!({ "objects": amount.objects, "bytes": amount.bytes }));
        }
    }
    json!({ "name": name, "tiers": tiers })
}

impl Tiers {
    pub async fn report(&self) -> Result<Value> {
        let usage = self.store.usage().await?;
        self.places.counters.flush(&self.store).await?;
        let ledger = Ledger::load(&self.store).await?;
        Ok(self.describe(&usage, &ledger))
    }

    fn describe(&self, usage: &Usage, ledger: &Ledger) -> Value {
        let (month, hot_price) =
            (ledger.last_month(&self.store), self.settings.of(Tier::Hot).prices.per_gb_month);
        let (mut storage, mut moves, mut retrievals, mut all_hot) = (0.0, 0.0, 0.0, 0.0);
        let mut tiers = Vec::new();
        for (at, tier) in Tier::ALL.into_iter().enumerate() {
            let (settings, traffic) = (self.settings.of(tier), ledger.total[at]);
            let objects: u64 = usage.buckets.iter().map(|(_, amounts)| amounts[at].objects).sum();
            let bytes: u64 = usage.buckets.iter().map(|(_, amounts)| amounts[at].bytes).sum();
            let monthly_cost = gigabytes(bytes) * settings.prices.per_gb_month;
            storage += monthly_cost;
            all_hot += gigabytes(bytes) * hot_price;
            moves += month[at].moves as f64 / 1000.0 * settings.prices.per_thousand_moves;
            retrievals += gigabytes(month[at].retrieved_bytes) * settings.prices.per_gb_retrieved;
            let stored_bytes = if tier == Tier::Hot { bytes } else { usage.stored_bytes[at] };
            tiers.push(json!({
                "name": tier.name(),
                "url": settings.address.as_ref().map(|address| address.url.as_str()),
                "available": !self.places.of(tier).is_down(),
                "objects": objects,
                "bytes": bytes,
                "stored_bytes": stored_bytes,
                "moves": traffic.moves,
                "moved_bytes": traffic.moved_bytes,
                "retrievals": traffic.retrievals,
                "retrieved_bytes": traffic.retrieved_bytes,
                "price": settings.prices.per_gb_month,
                "monthly_cost": monthly_cost,
            }));
        }
        let buckets: Vec<_> =
            usage.buckets.iter().map(|(name, amounts)| describe_bucket(name, amounts)).collect();
        let (examined, took) = self.store.aging_effort();
        let total: f64 = storage + moves + retrievals;
        json!({
            "tiers": tiers,
            "buckets": buckets,
            "cost": {
                "storage": storage,
                "moves": moves,
                "retrievals": retrievals,
                "total": total,
                "all_hot": all_hot,
                "saving": all_hot - total,
            },
            "aging": { "examined": examined, "seconds": took.as_secs_f64() },
            "hot_capacity": self.store.aging().hot_capacity,
            "pending_moves": usage.pending_moves,
            "pending_deletes": usage.pending_deletes,
            "pending_rescans": usage.pending_rescans,
        })
    }
}
