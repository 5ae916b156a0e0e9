name: attestgate
description: An HTTP client that passes an attestgate gateway.
version: 0.3.0
publish_to: none

environment:
  sdk: ^3.9.0
  flutter: ">=3.35.0"

dependencies:
  crypto: ^3.0.0
  flutter:
    sdk: flutter
  http: ^1.5.0

dev_dependencies:
  dio: ^5.4.0

flutter:
  plugin:
    platforms:
      android:
        package: attestgate.flutter
        pluginClass: AttestGatePlugin
      ios:
        pluginClass: AttestGatePlugin
