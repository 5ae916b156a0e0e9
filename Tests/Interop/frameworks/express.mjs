// Express, with the method override that the documentation of its `method-override` package shows.
import {createRequire} from "node:module";

const express = createRequire(import.meta.url)("express");
const app = express();
const guarded = (_, response) => response.send("guarded");

app.use(express.json({limit: "4mb"}), express.urlencoded({extended: true, limit: "4mb"}), (request, _, next) => {
  const named = [request.body._method ?? request.query._method ?? request.get("X-HTTP-Method-Override")].flat()[0];
  if (request.method === "POST" && typeof named === "string") request.method = named.toUpperCase();
  next();
});
app.post("/transfer", guarded);
app.delete("/items/:id", guarded);
app.use("/graphql", guarded);
app.listen(Number(process.argv[2]), "127.0.0.1");
