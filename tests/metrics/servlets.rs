//! The HTTP endpoint.

use std::io::Write;
use std::net::TcpStream;

use cutdeck::MetricsSystem;
use cutdeck::metrics::{Registry, Value};
use serde_json::json;

use crate::{SPARK, constant, options, system};

fn serving(more: &[(&str, &str)]) -> (MetricsSystem, Registry) {
    let class = format!("{SPARK}.PrometheusServlet");
    let pairs =
        [("spark.cutdeck.metrics.address", "0"), ("*.sink.prometheusServlet.class", &class)];
    let (system, registry) = system(&[&pairs, more].concat());
    assert!(system.start().unwrap().is_empty());
    (system, registry)
}

/// The status and the body.
fn ask(system: &MetricsSystem, request: &str, header: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(system.address().unwrap()).unwrap();
    write!(stream, "{request} HTTP/1.0\r\n{header}\r\n").unwrap();
    let response = std::io::read_to_string(stream).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[test]
fn nothing_listens_without_an_address() {
    let (system, _) = system(&[("*.sink.p.class", &format!("{SPARK}.PrometheusServlet"))]);
    let warnings = system.start().unwrap();
    assert!(warnings.len() == 1 && warnings[0].contains("spark.cutdeck.metrics.address"));
    assert_eq!(system.address(), None);

    for bad in [("spark.cutdeck.metrics.address", "70000"), ("spark.cutdeck.metrics.token", "t")] {
        let error = MetricsSystem::new("driver", &options(&[bad])).err().unwrap().to_string();
        assert!(
            error.contains(bad.0) && error.contains("spark.cutdeck.metrics.address"),
            "{error}"
        );
    }
}

#[test]
fn a_bare_port_is_loopback_and_is_given_back_at_the_stop() {
    let (system, _) = serving(&[]);
    let address = system.address().unwrap();
    assert!(address.ip().is_loopback());
    assert_eq!(ask(&system, "GET /metrics/json/?x", "").0, 200);
    assert_eq!(ask(&system, "GET /", "").0, 404);
    assert_eq!(ask(&system, "POST /metrics/json", "").0, 405);
    let _idle = TcpStream::connect(address).unwrap();
    system.stop().unwrap();
    std::net::TcpListener::bind(address).unwrap();
}

#[test]
fn only_the_token_opens_a_page() {
    let (system, _) = serving(&[("spark.cutdeck.metrics.token", "sesame")]);
    for path in ["GET /metrics/json", "GET /metrics/prometheus"] {
        for wrong in ["Bearer ", "Bearer sesam", "Bearer sesame2", "Basic  sesame"] {
            assert_eq!(ask(&system, path, &format!("Authorization: {wrong}\r\n")).0, 401);
        }
        assert_eq!(ask(&system, path, "").0, 401);
        assert_eq!(ask(&system, path, "Authorization: Bearer sesame\r\n").0, 200);
    }
}

#[test]
fn odd_names_and_values_leave_both_documents_valid() {
    let (system, registry) = serving(&[]);
    registry.counter("a\n\"\\").unwrap().add(1);
    registry.counter("a\"\n\\").unwrap().add(2);
    constant(&registry, "text", Value::Text("\"}\u{1}".into()));
    constant(&registry, "up", Value::Boolean(true));
    constant(&registry, "vast", Value::Float(f64::INFINITY));

    let page: serde_json::Value =
        serde_json::from_str(&ask(&system, "GET /metrics/json", "").1).unwrap();
    assert_eq!(page["counters"], json!({"app.a\n\"\\": {"count": 1}, "app.a\"\n\\": {"count": 2}}));
    let gauges = json!({
        "app.text": {"value": "\"}\u{1}"}, "app.up": {"value": true}, "app.vast": {"value": "Infinity"}
    });
    assert_eq!(page["gauges"], gauges);

    let expected = r#"metrics_app_up_Number{type="gauges"} 1
metrics_app_up_Value{type="gauges"} 1
metrics_app_vast_Number{type="gauges"} Inf
metrics_app_vast_Value{type="gauges"} Inf
metrics_app_a____Count{type="counters"} 1
metrics_app_a____Count{type="counters",name="app.a\"\n\\"} 2
"#;
    assert_eq!(ask(&system, "GET /metrics/prometheus", "").1, expected);
}

#[test]
fn an_option_that_a_servlet_lacks_is_named() {
    for key in ["*.sink.servlet.period", "*.sink.p.unit", "*.sink.p.sample"] {
        let class = format!("{SPARK}.PrometheusServlet");
        let (system, _) = system(&[("*.sink.p.class", &class), (key, "true")]);
        let warnings = system.check().unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(key), "{warnings:?}");
    }
}
