apiVersion: v2
name: gatewright
description: Provisions, heals and safely recreates an Envoy proxy for each Gateway
type: application
version: 0.1.0
appVersion: 0.1.0
# Proxies drain with a preStop sleep action, which is on by default from 1.30.
kubeVersion: ">=1.30.0-0"
