// The token lasts as long as the tab, and goes nowhere but into an auth frame or an Authorization header.
import { stored } from '../kit/storage.js'

const kept = stored('sessionStorage', 'tandem.token')
let current = kept.get()

export const token = () => current

/** @param {string} secret */
export function setToken(secret) {
  current = secret
  kept.set(secret)
}
