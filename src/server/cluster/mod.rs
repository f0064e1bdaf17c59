//! The server as one node of a cluster.

mod pulls;
mod relay;

use std::sync::Arc;

use anyhow::{Context, Result};
use nunatak_auth::WireBody;
use nunatak_cluster::{Database, Identity, Node};
use nunatak_meta::{Env, Foresight, Meta, Recollection, SealingKey};
use nunatak_s3::{Body, S3Front};
use nunatak_store::StoreError;
use serde_json::{Value, json};

use super::router::Router;
use crate::cluster_settings::ClusterSettings;

/// The object index and the pointers' store.
pub type Stores = (Arc<dyn Meta>, Arc<dyn Meta>);

pub struct Cluster {
    database: Arc<Database>,
    node: Arc<Node>,
    recollection: Recollection,
    pub pulls: pulls::SharedPulls,
}

impl Cluster {
    /// `label` tells people which node this is.
    pub async fn join(
        settings: &ClusterSettings,
        label: String,
        master_key: &SealingKey,
        env: &Env,
    ) -> Result<Self> {
        let database = Database::connect(&settings.metadata).await.context("cannot open cluster.metadata")?;
        let (agreement, lease) = (settings.agreement.clone(), settings.lease);
        let identity = Identity { id: env.random_u64(), label, master_key, agreement, lease };
        let node = database.join(identity).await.context("cannot join the cluster")?;
        tracing::info!(node = node.name(), "joined the cluster");
        Ok(Self {
            database,
            node,
            recollection: Recollection::default(),
            pulls: pulls::SharedPulls::default(),
        })
    }

    pub fn stores(&self) -> Stores {
        (self.database.index(), self.database.pointers())
    }

    pub async fn serve_s3(
        &self,
        s3: &S3Front,
        request: nunatak_s3::Incoming,
        body: impl WireBody,
    ) -> http::Response<Body> {
        let mut foresight = Foresight::new(&self.recollection);
        s3.foresee(&mut foresight, &request);
        self.database.serve(foresight, Box::pin(s3.handle(request, body))).await
    }

    pub fn can_serve(&self) -> bool {
        self.node.is_connected()
    }

    pub async fn status(&self) -> Result<Value, StoreError> {
        let nodes = self.node.roster().await?;
        Ok(json!({ "node": self.node.name(), "nodes": nodes, "round_trips": self.database.round_trips() }))
    }

    pub async fn leave(&self) {
        if let Err(error) = self.node.leave().await {
            tracing::warn!(%error, "this node's leases are left to run out");
        }
    }
}

/// Tells the other nodes what only this one knows, until the future is dropped. Returns at once on a single node.
pub async fn keep_in_touch(router: Arc<Router>) {
    let Some(cluster) = &router.cluster else { return };
    tokio::join!(relay::run(&router, &cluster.node), cluster.pulls.keep_reports(&router));
}
