//! Passing on what a single node keeps in memory. All of it is for speed or for show.

use std::collections::HashMap;
use std::time::Duration;

use nunatak_catalog::{Sighting, TableId};
use nunatak_cluster::{News, Node};
use nunatak_ingest::{Arrived, Underway};
use nunatak_maintenance::Running;
use serde::{Deserialize, Serialize};

use crate::server::router::Router;

const TICK: Duration = Duration::from_millis(250);

/// What a node is doing now. Each bulletin replaces the last.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Doing {
    job: Option<(TableId, Running)>,
    ingest: Underway,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Bulletin {
    doing: Doing,
    sightings: Vec<Sighting>,
    arrivals: Vec<Arrived>,
    hot_bytes: u64,
}

impl Bulletin {
    fn gather(router: &Router) -> Self {
        let front = &router.tables;
        Self {
            doing: Doing { job: front.maintenance.running_here(), ingest: front.ingest.underway_here() },
            sightings: front.catalog.activity().take_untold(),
            arrivals: front.ingest.untold_arrivals(),
            hot_bytes: front.catalog.store().untold_hot_bytes(),
        }
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a bulletin has no map")
    }
}

#[derive(Default)]
struct Others {
    live: Vec<i64>,
    doing: HashMap<i64, Doing>,
}

impl Others {
    fn hear(&mut self, router: &Router, news: News, live: Vec<i64>) {
        let (front, mut sightings) = (&router.tables, Vec::new());
        // A node that dies takes its last bulletin with it.
        let mut has_missed = news.has_gap || self.live.iter().any(|node| !live.contains(node));
        for (node, body) in news.bulletins {
            let Ok(bulletin) = serde_json::from_slice::<Bulletin>(&body) else {
                has_missed = true;
                continue;
            };
            self.doing.insert(node, bulletin.doing);
            sightings.extend(bulletin.sightings);
            front.ingest.hear_of_arrivals(bulletin.arrivals);
            front.catalog.store().hear_of_hot_bytes(bulletin.hot_bytes);
        }
        front.catalog.activity().hear(sightings);
        if has_missed {
            front.ingest.list_watched_folders();
            front.catalog.store().weigh_hot_tier_again();
        }
        self.doing.retain(|node, _| live.contains(node));
        self.live = live;
        front.maintenance.set_running_elsewhere(self.doing.values().filter_map(|doing| doing.job).collect());
        front.ingest.set_underway_elsewhere(self.doing.values().map(|doing| doing.ingest.clone()).collect());
    }
}

pub async fn run(router: &Router, node: &Node) {
    let (mut bulletins, mut others, nothing) =
        (node.bulletins(), Others::default(), Bulletin::default().encode());
    let mut owes_word = false;
    loop {
        let body = Bulletin::gather(router).encode();
        let has_news = body != nothing;
        // One more follows the last news, to say that the work is over, and any failure, to show the gap.
        let news = bulletins.exchange((has_news || owes_word).then_some(&body[..])).await;
        owes_word = has_news || news.is_err();
        others.hear(router, news.unwrap_or_default(), node.live());
        tokio::time::sleep(TICK).await;
    }
}
