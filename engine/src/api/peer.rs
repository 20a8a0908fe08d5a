//! The route on which other nodes bring requests for this one's books.

use corelane_ledger::limits::ENVELOPE_BYTES;
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use hyper::body::Incoming;

use super::problem::Problem;
use super::routes::not_found;
use super::{Api, Response, body, respond};
use crate::money::peers::SIGNATURE;

pub async fn answer(api: &Api, head: &Parts, body: &mut Incoming) -> Result<Response, Problem> {
    let seal = api.bank.seal().ok_or_else(not_found)?;
    let stranger = || Problem::new(StatusCode::UNAUTHORIZED, "this is for the cluster's own nodes");
    let signed = seal.check_request(&head.headers).ok_or_else(stranger)?;
    let (body, charge) = body::read(head, body, ENVELOPE_BYTES, &api.budgets).await?;
    if !signed.covers(&body) {
        return Err(stranger());
    }
    let request = postcard::from_bytes(&body)
        .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.to_string()))?;
    let _charge = api.budgets.for_money(body.len())?;
    drop((body, charge));

    let reply =
        postcard::to_stdvec(&api.bank.ask_here(request).await).map_err(Problem::internal)?;
    let signature = HeaderValue::try_from(seal.sign_reply(signed.signature, &reply));
    let mut response = respond(StatusCode::OK, "application/octet-stream", reply);
    response.headers_mut().insert(SIGNATURE, signature.map_err(Problem::internal)?);
    Ok(response)
}
