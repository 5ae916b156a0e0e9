// Enrols each virtual user with a debug credential, and signs every request. Needs k6 1.0 or later.
//   ATTESTGATE_DEBUG_CREDENTIAL=... k6 run -e URL=http://127.0.0.1:8080 -e TARGET=/items scripts/k6.js
// The route must admit `tier: debug`. RATE is requests a second, DURATION how long, and INSTALLS how many users.
import {check, sleep} from "k6";
import {sha256} from "k6/crypto";
import encoding from "k6/encoding";
import http from "k6/http";

const origin = __ENV.URL || "http://127.0.0.1:8080";
const target = __ENV.TARGET || "/items";

export const options = {
  scenarios: {
    signed: {executor: "constant-arrival-rate", rate: Number(__ENV.RATE || 100), duration: __ENV.DURATION || "10s", preAllocatedVUs: Number(__ENV.INSTALLS || 20)},
  },
  thresholds: {checks: ["rate==1"]},
};

const b64url = (value) => encoding.b64encode(value, "rawurl");
const hash = (text) => sha256(text, "base64rawurl");
let install;

async function newInstall() {
  const pair = await crypto.subtle.generateKey({name: "ECDSA", namedCurve: "P-256"}, true, ["sign", "verify"]);
  // k6's own JWK drops a coordinate's leading zero, which RFC 7518 forbids.
  const point = await crypto.subtle.exportKey("raw", pair.publicKey);
  const jwk = {kty: "EC", crv: "P-256", x: b64url(point.slice(1, 33)), y: b64url(point.slice(33))};
  return {key: pair.privateKey, header: b64url(JSON.stringify({typ: "dpop+jwt", alg: "ES256", jwk})), renewAt: 0};
}

async function proof(method, path, claims) {
  const usual = {jti: crypto.randomUUID(), htm: method, htu: origin + path.split("?")[0], iat: Math.floor(Date.now() / 1000)};
  const input = `${install.header}.${b64url(JSON.stringify(Object.assign(usual, claims)))}`;
  const bytes = new Uint8Array(input.split("").map((character) => character.charCodeAt(0)));
  return `${input}.${b64url(await crypto.subtle.sign({name: "ECDSA", hash: "SHA-256"}, install.key, bytes))}`;
}

async function obtainToken() {
  const purpose = install.id ? "session" : "enroll";
  const challenge = http.post(`${origin}/attest/v1/challenge`, JSON.stringify({purpose}));
  if (challenge.status === 429) return sleep(Number(challenge.headers["Retry-After"]));
  if (!check(challenge, {"challenge given": (reply) => reply.status === 200})) return;
  const path = `/attest/v1/${purpose}`;
  const body = install.id ? {install_id: install.id} : {platform: "debug", credential: __ENV.ATTESTGATE_DEBUG_CREDENTIAL};
  const headers = {DPoP: await proof("POST", path, {nonce: challenge.json("challenge")})};
  const answer = http.post(origin + path, JSON.stringify(body), {headers});
  if (!check(answer, {"token given": (reply) => reply.status === 200})) return;
  Object.assign(install, {id: answer.json("install_id"), token: answer.json("access_token"), renewAt: Date.now() + answer.json("expires_in") * 800});
}

// The headers for one request. Call it for each request of your own scenario.
async function sign(method, path, body = "", authorization = "") {
  const rh = hash(`${method}\n${path}\n${authorization}\n${body}`);
  return {"X-Attest-Token": install.token, DPoP: await proof(method, path, {ath: hash(install.token), rh})};
}

export default async function () {
  // A virtual user runs one iteration at a time.
  install = install || await newInstall(); // eslint-disable-line require-atomic-updates
  if (Date.now() >= install.renewAt) await obtainToken();
  if (!install.token) return;
  const response = http.get(origin + target, {headers: await sign("GET", target)});
  check(response, {"call passed": (reply) => reply.status >= 200 && reply.status < 300});
}
