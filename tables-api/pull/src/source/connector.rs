//! The HTTP client under object_store. Its own follows redirects, and keys go only to the endpoint that they are for.

use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector};
use object_store_reqwest::{ClientBuilder, redirect};

use super::{CONNECT_TIMEOUT, READ_TIMEOUT};

#[derive(Debug)]
pub struct NoRedirects;

impl HttpConnector for NoRedirects {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let builder = ClientBuilder::new().redirect(redirect::Policy::none()).http1_only();
        match builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build() {
            Ok(client) => Ok(HttpClient::new(client)),
            Err(error) => Err(object_store::Error::Generic { store: "HTTP client", source: error.into() }),
        }
    }
}
