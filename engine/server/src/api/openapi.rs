//! The API's description, gathered from the handlers and their types.

use http::Method;
use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::path::{Operation, Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, Required, ResponseBuilder};

use super::{constraints, gorush, problem, routes};
use crate::config::Envelopes;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Corelane", description = "A push dispatcher with lanes, caps and schedules."),
    components(schemas(problem::Details, gorush::schemas::GorushError)),
    security(("key" = [])),
)]
struct Description;

pub fn document(envelopes: &Envelopes) -> Value {
    let mut document = <Description as utoipa::OpenApi>::openapi();
    routes::all().iter().for_each(|route| document.merge((route.describe)()));
    document.info.license = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    for (path, _, operation) in operations(&mut document) {
        add_path_parameters(path, operation);
        let (content_type, schema) = match path.starts_with(gorush::PREFIX) {
            true => ("application/json", "GorushError"),
            false => ("application/problem+json", "Problem"),
        };
        let content = Content::new(Some(Ref::from_schema_name(schema)));
        let error = ResponseBuilder::new().description("An error").content(content_type, content);
        operation.responses.responses.insert("default".into(), error.into());
    }
    let mut document = json!(document);
    constraints::add(&mut document, envelopes);
    document
}

/// Each with its path and method, which is any that `#[utoipa::path]` takes.
pub fn operations(document: &mut OpenApi) -> impl Iterator<Item = (&str, Method, &mut Operation)> {
    document.paths.paths.iter_mut().flat_map(|(path, item)| {
        let all = [
            (Method::GET, &mut item.get),
            (Method::HEAD, &mut item.head),
            (Method::PUT, &mut item.put),
            (Method::PATCH, &mut item.patch),
            (Method::POST, &mut item.post),
            (Method::DELETE, &mut item.delete),
            (Method::OPTIONS, &mut item.options),
            (Method::TRACE, &mut item.trace),
        ];
        all.into_iter().filter_map(|(method, it)| Some((path.as_str(), method, it.as_mut()?)))
    })
}

pub fn parameters(operation: &Operation) -> impl Iterator<Item = &Parameter> {
    operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
        RefOr::T(parameter) => Some(parameter),
        RefOr::Ref(_) => None,
    })
}

/// A handler declares a parameter of its path only if it has something to say of it.
fn add_path_parameters(path: &str, operation: &mut Operation) {
    for name in path.rsplit('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')) {
        if parameters(operation).all(|declared| declared.name != name) {
            let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
            let parameter = parameter.required(Required::True).schema(Some(String::schema()));
            operation.parameters.get_or_insert_default().insert(0, parameter.build().into());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use corelane_core::message::FIELDS;
    use serde_json::Value;

    use crate::config::{Config, Overrides};

    fn document() -> Value {
        super::document(&Config::load(None, Overrides::default()).unwrap().envelopes)
    }

    #[test]
    fn the_message_has_just_the_fields_that_are_decoded() {
        let document = document();
        let fields =
            document["components"]["schemas"]["Message"]["properties"].as_object().unwrap();
        assert_eq!(BTreeSet::from_iter(fields.keys().map(String::as_str)), BTreeSet::from(FIELDS));
    }

    #[test]
    fn every_reference_resolves() {
        let document = document();
        let text = document.to_string();
        let references =
            text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap());
        assert!(references.clone().count() > 20);
        for reference in references {
            assert!(document.pointer(reference).is_some_and(Value::is_object), "{reference}");
        }
    }
}
