apiVersion: v2
name: attestgate
description: A gateway that proves that each request comes from your genuine app on a genuine device
type: application
version: 0.3.0
appVersion: 0.3.0
keywords: [attestation, app-attest, play-integrity, gateway]
annotations:
  licenses: Apache-2.0
