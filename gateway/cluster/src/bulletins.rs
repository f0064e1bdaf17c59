//! Hints that each node passes to all others. They may be lost, and a reader is told when some were.

use std::collections::HashMap;

use nunatak_meta::Result;

use crate::connections::{Connections, column};

const EXCHANGE: &str = "
    WITH posted AS (
        INSERT INTO nunatak.bulletins (node, number, body) SELECT $1::bigint, $2::bigint, $3::bytea
            WHERE $3::bytea IS NOT NULL ON CONFLICT DO NOTHING
    )
    SELECT node, number, body FROM nunatak.bulletins
        LEFT JOIN unnest($4::bigint[], $5::bigint[]) AS heard (node, last) USING (node)
        WHERE node <> $1::bigint AND number > coalesce(last, 0) ORDER BY node, number";

#[derive(Default)]
pub struct News {
    /// With their senders, and each sender's in order.
    pub bulletins: Vec<(i64, Vec<u8>)>,
    pub has_gap: bool,
}

pub struct Bulletins {
    connections: Connections,
    node: i64,
    posted: i64,
    /// The number of each node's last bulletin.
    heard: HashMap<i64, i64>,
}

impl Bulletins {
    pub(crate) fn new(connections: Connections, node: i64) -> Self {
        Self { connections, node, posted: 0, heard: HashMap::new() }
    }

    /// Posts `body`, and gives what the others have posted since the last call.
    pub async fn exchange(&mut self, body: Option<&[u8]>) -> Result<News> {
        self.posted += i64::from(body.is_some());
        let (nodes, lasts): (Vec<i64>, Vec<i64>) =
            self.heard.iter().map(|(node, last)| (*node, *last)).unzip();
        let rows =
            self.connections.read(EXCHANGE, &[&self.node, &self.posted, &body, &nodes, &lasts]).await?;
        let mut news = News::default();
        for row in &rows {
            let (node, number): (i64, i64) = (column(row, 0)?, column(row, 1)?);
            news.has_gap |= self.heard.insert(node, number).unwrap_or(0) + 1 != number;
            news.bulletins.push((node, column(row, 2)?));
        }
        Ok(news)
    }
}
