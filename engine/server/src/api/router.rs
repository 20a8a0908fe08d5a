//! Finds a request's route, admits the caller, and runs the handler.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use http::header::ALLOW;
use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;
use itertools::Itertools;
use matchit::Params;
use utoipa::openapi::OpenApi;
use utoipa::openapi::path::ParameterIn;

use super::{Api, ApiResult, Call, Pool, Problem, access, gorush, openapi, service};
use crate::config::Right;

#[derive(Clone, Copy)]
pub struct Route {
    /// Gives a document of this one operation.
    pub describe: fn() -> OpenApi,
    pub rights: &'static [Right],
    pub pool: Option<Pool>,
    pub handler: Handler,
}

#[derive(Clone, Copy)]
pub enum Handler {
    /// The router asks for no key.
    Open(fn(&Api, &Parts) -> ApiResult),
    Boxed(fn(Call<'_>) -> LocalBoxFuture<'_, ApiResult>),
}

struct Endpoint {
    method: Method,
    takes_query: bool,
    route: Route,
}

pub struct Router(matchit::Router<Vec<Endpoint>>);

impl Router {
    pub fn new(routes: Vec<Route>) -> Router {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        for route in routes {
            for (path, method, operation) in openapi::operations(&mut (route.describe)()) {
                let takes_query =
                    openapi::parameters(operation).any(|it| it.parameter_in == ParameterIn::Query);
                for path in with_empty_parameters(path) {
                    let endpoint = Endpoint { method: method.clone(), takes_query, route };
                    by_path.entry(path).or_default().push(endpoint);
                }
            }
        }
        let mut router = matchit::Router::new();
        for (path, endpoints) in by_path {
            router.insert(path, endpoints).expect("no two routes' paths overlap");
        }
        Router(router)
    }

    pub async fn route(&self, api: &Rc<Api>, head: &Parts, body: &mut Incoming) -> ApiResult {
        let Some((endpoint, params)) = self.find(&head.method, head.uri.path())? else {
            // The dashboard's files are not part of the API.
            let is_get = matches!(head.method, Method::GET | Method::HEAD);
            return if is_get { service::dashboard(api, head) } else { Err(Problem::no_route()) };
        };
        let (Route { rights, pool, handler, .. }, live) = (endpoint.route, api.local.live());
        let mut _charge = None;
        let admit = || -> ApiResult<Call> {
            let (by_key, body) = (access::admit(&live.keys, head, rights), body);
            let caller = if head.uri.path().starts_with(gorush::PREFIX) {
                // gorush's clients may send any query.
                gorush::admit(&api.node.config.gorush, head, by_key)?
            } else {
                by_key.and_then(|caller| endpoint.check_query(head).map(|()| caller))?
            };
            _charge = pool.map(|it| api.budgets.of(caller.tenant).charge(it, 0)).transpose()?;
            Ok(Call { api, policy: &live.policy, caller, head, params: &params, body })
        };
        match handler {
            Handler::Open(handle) => handle(api, head),
            Handler::Boxed(handle) => handle(admit()?).await,
        }
    }

    /// Gives nothing for an unknown path, and a 405 for a known one that lacks the method.
    fn find<'a>(
        &'a self,
        method: &Method,
        path: &'a str,
    ) -> ApiResult<Option<(&'a Endpoint, Params<'a, 'a>)>> {
        let Ok(found) = self.0.at(path) else { return Ok(None) };
        let with = |method: &Method| found.value.iter().find(|it| it.method == method);
        // A GET route also serves HEAD, unless that has its own.
        let stand_in = || with(&Method::GET).filter(|_| method == Method::HEAD);
        if let Some(endpoint) = with(method).or_else(stand_in) {
            return Ok(Some((endpoint, found.params)));
        }
        let methods = found.value.iter().map(|it| it.method.as_str());
        let methods = methods.flat_map(|it| [it, if it == "GET" { "HEAD" } else { it }]);
        let allowed = methods.unique().join(", ");
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"));
        Err(problem.with_header(ALLOW, &allowed))
    }
}

impl Endpoint {
    /// Passed over, `?tenant=shop` on a deposit would put the money in another tenant's books.
    fn check_query(&self, head: &Parts) -> ApiResult<()> {
        let stray = head.uri.query().filter(|_| !self.takes_query);
        let first = stray.and_then(|query| form_urlencoded::parse(query.as_bytes()).next());
        let Some((name, _)) = first else { return Ok(()) };
        Err(Problem::invalid(&name, "is in the query, and this route takes none"))
    }
}

/// `/users/{user}` and `/users/`. matchit matches no empty segment, and a 400 that names the
/// parameter helps more than a 404.
fn with_empty_parameters(path: &str) -> impl Iterator<Item = String> {
    let choices =
        path.split('/').map(|it| if it.starts_with('{') { vec![it, ""] } else { vec![it] });
    choices.multi_cartesian_product().map(|segments| segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::routes;

    /// The operation's id and its parameters, or the `Allow` header.
    fn look_up(router: &Router, method: Method, path: &str) -> Option<String> {
        match router.find(&method, path) {
            Ok(found) => found.map(|(endpoint, params)| {
                let mut document = (endpoint.route.describe)();
                let (.., operation) = openapi::operations(&mut document).next().unwrap();
                let params = params.iter().map(|(name, value)| format!(" {name}={value}"));
                operation.operation_id.take().unwrap() + &String::from_iter(params)
            }),
            Err(problem) => Some(problem.into_response().headers()[ALLOW].to_str().unwrap().into()),
        }
    }

    #[test]
    fn a_path_leads_to_its_handler_or_to_the_methods_that_it_has() {
        let router = Router::new(routes::all());
        for (method, path, expected) in [
            (Method::POST, "/v1/messages", "send"),
            (Method::PUT, "/v1/users/a%2Fb", "change_user user=a%2Fb"),
            (Method::GET, "/v1/users/messages", "read_user user=messages"),
            (Method::HEAD, "/v1/users/u", "read_user user=u"),
            (Method::GET, "/v1/users/", "read_user"),
            (Method::GET, "/v1/users//messages", "read_trace"),
            (Method::DELETE, "/v1/users/u/devices//t", "remove_device user=u token=t"),
            (Method::GET, "/v1/messages", "POST"),
            (Method::HEAD, "/v1/messages", "POST"),
            (Method::POST, "/v1/users/u", "GET, HEAD, PUT, DELETE"),
            (Method::OPTIONS, "/v1/hold", "GET, HEAD, DELETE"),
        ] {
            assert_eq!(look_up(&router, method, path).as_deref(), Some(expected), "{path}");
        }
        for path in ["", "/", "/v1/messages/", "//v1/messages", "/v1/%6Dessages", "/v1/users/a/b"] {
            assert_eq!(look_up(&router, Method::POST, path), None, "{path}");
        }
    }

    #[test]
    fn a_route_is_served_with_whatever_methods_it_declares() {
        #[utoipa::path(get, path = "/thing")]
        fn read(_: &Api, _: &Parts) -> ApiResult {
            Err(Problem::no_route())
        }
        #[utoipa::path(method(head, patch, options, trace), path = "/thing")]
        fn other(_: &Api, _: &Parts) -> ApiResult {
            Err(Problem::no_route())
        }
        #[derive(utoipa::OpenApi)]
        #[openapi(paths(read))]
        struct Read;
        #[derive(utoipa::OpenApi)]
        #[openapi(paths(other))]
        struct Other;

        let route = |describe, handler| Route { describe, rights: &[], pool: None, handler };
        let router = Router::new(vec![
            route(<Read as utoipa::OpenApi>::openapi, Handler::Open(read)),
            route(<Other as utoipa::OpenApi>::openapi, Handler::Open(other)),
        ]);
        for (method, expected) in [
            (Method::GET, "read"),
            (Method::HEAD, "other"),
            (Method::PATCH, "other"),
            (Method::OPTIONS, "other"),
            (Method::TRACE, "other"),
            (Method::PUT, "GET, HEAD, PATCH, OPTIONS, TRACE"),
        ] {
            assert_eq!(look_up(&router, method, "/thing").as_deref(), Some(expected));
        }
    }

    #[test]
    fn no_two_routes_have_the_same_method_and_path() {
        let mut seen = std::collections::HashSet::new();
        for route in routes::all() {
            for (path, method, _) in openapi::operations(&mut (route.describe)()) {
                assert!(seen.insert((path.to_owned(), method.clone())), "{method} {path}");
            }
        }
    }
}
