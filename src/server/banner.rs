//! What the server prints once it is ready.

use std::fmt::Write as _;
use std::net::SocketAddr;
use std::path::Path;

pub fn public_url(address: SocketAddr, is_tls: bool) -> String {
    let address = if address.ip().is_unspecified() {
        SocketAddr::from(([127, 0, 0, 1], address.port()))
    } else {
        address
    };
    format!("{}://{address}", if is_tls { "https" } else { "http" })
}

/// How to connect. It names the keys' file and never the secret, since standard output often ends in a log.
pub fn banner(url: &str, region: &str, key_file: Option<&Path>) -> String {
    let mut text =
        format!("Nunatak is ready at {url}\nIts console is at {url}/_nunatak/ui/\n\nIn another shell:\n\n");
    if let Some(path) = key_file {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let _ = writeln!(text, "  . '{}'", path.display().to_string().replace('\'', r"'\''"));
    }
    text + &format!(
        "  export AWS_ACCESS_KEY_ID=$NUNATAK_ACCESS_KEY AWS_SECRET_ACCESS_KEY=$NUNATAK_SECRET_KEY
  export AWS_ENDPOINT_URL={url} AWS_DEFAULT_REGION={region} NUNATAK_URL={url}
  aws s3 mb s3://files
  aws s3tables create-table-bucket --name lake

For Spark, PyIceberg or DuckDB:

  uri         {url}/iceberg
  warehouse   lake
  credential  $NUNATAK_ACCESS_KEY:$NUNATAK_SECRET_KEY

"
    )
}
