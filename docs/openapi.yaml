openapi: 3.1.0
info:
  title: attestgate
  version: 0.3.0
  description: The gateway's own endpoints. protocol.md says how proofs and evidence are made.
  license: {name: Apache-2.0, identifier: Apache-2.0}
paths:
  /attest/v1/challenge:
    post:
      summary: Get a single-use challenge
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [purpose]
              properties:
                purpose: {enum: [enroll, session, request]}
                app: {type: string, description: The bundle ID or package}
                platform: {type: string}
                bucket: {type: integer, minimum: 0, maximum: 99, description: Drawn once for each installation}
      responses:
        "200":
          description: The challenge
          content:
            application/json:
              schema: {type: object, properties: {challenge: {type: string}, expires_in: {type: integer}, unattested: {type: string, description: The app that may enrol without evidence}}}
        default: {$ref: "#/components/responses/Refusal"}
  /attest/v1/enroll:
    post:
      summary: Enrol an install
      security: [{proof: []}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [platform]
              properties:
                platform: {enum: [apple, android, web, debug, unattested]}
                attestation: {type: string, description: Apple; base64}
                package: {type: string, description: Android}
                integrity_token: {type: string, description: Android}
                key_attestation: {type: array, maxItems: 8, items: {type: string}, description: "Android; base64 DER, leaf first"}
                captcha_token: {type: string, maxLength: 2048, description: Web}
                credential: {type: string, description: Debug}
                device: &device
                  type: object
                  description: What the client says of its phone. It counts for no tier, and each text is cut at 64 bytes
                  properties: {manufacturer: {type: string}, model: {type: string}, os_version: {type: string}}
                app: {type: string, description: Unattested}
      responses: &token
        "200": {$ref: "#/components/responses/Token"}
        default: {$ref: "#/components/responses/Refusal"}
  /attest/v1/session:
    post:
      summary: Renew a token
      security: [{proof: []}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [install_id]
              properties: {install_id: {type: string}, assertion: {type: string}, integrity_token: {type: string}, captcha_token: {type: string}, device: *device}
      responses: *token
  /attest/v1/grant:
    post:
      summary: Get leave to send one request later
      security: [{proof: [], token: []}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [method, target]
              properties:
                method: {type: string}
                target: {type: string}
                body_sha256: {type: string, description: base64}
                expires_in: {type: integer, minimum: 1}
                uses: {type: integer, minimum: 1}
      responses:
        "200":
          description: The value for X-Attest-Grant
          content:
            application/json:
              schema: {type: object, properties: {grant: {type: string}, expires_in: {type: integer}, uses: {type: integer}}}
        default: {$ref: "#/components/responses/Refusal"}
  /attest/v1/jwks.json:
    get:
      summary: The public keys of the gateway's tokens
      responses:
        "200":
          description: A JWK set
          content:
            application/json:
              schema: {type: object, properties: {keys: {type: array, items: {type: object}}}}
  /apple/attest-init:
    post:
      summary: Begin enrolling an app that signs every request
      responses:
        "200":
          description: What to attest
          content:
            application/json:
              schema: {type: object, properties: {sessionId: {type: string}, nonce: {type: string}}}
        default: {$ref: "#/components/responses/Refusal"}
  /apple/attest:
    post:
      summary: Finish enrolling such an app
      requestBody:
        content:
          application/json:
            schema: {type: object, required: [sessionId, attestation], properties: {sessionId: {type: string}, attestation: {type: string}}}
      responses:
        "200":
          description: The value for X-Key-ID
          content:
            application/json:
              schema: {type: object, properties: {keyId: {type: string}}}
        default: {$ref: "#/components/responses/Refusal"}
components:
  securitySchemes:
    proof: {type: apiKey, in: header, name: DPoP}
    token: {type: apiKey, in: header, name: X-Attest-Token}
  responses:
    Token:
      description: A token bound to the proof's key
      content:
        application/json:
          schema:
            type: object
            properties:
              install_id: {type: string}
              access_token: {type: string}
              token_type: {const: DPoP}
              expires_in: {type: integer}
              tier: {type: string}
              verdict_pending: {const: true}
              seal:
                type: object
                description: Only if the proof had the claim epk, and the policy has sealed_methods
                properties:
                  key: {type: string, description: "A compact JWE (ECDH-ES, A256GCM) to epk, of 32 bytes"}
                  methods: {type: array, items: {type: string}}
    Refusal:
      description: See refusals.md
      content:
        application/problem+json:
          schema:
            type: object
            properties: {code: {type: string}, action: {type: string}, title: {type: string}, status: {type: integer}, request_id: {type: string}}
